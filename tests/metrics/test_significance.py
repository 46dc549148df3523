import numpy as np
import pytest
from scipy import stats

from costspan.metrics.comparison import Tally, paired_t_test, significantly_best, verdict

FIRST, SECOND = np.random.default_rng(0).normal([[1.0], [1.9]], size=(2, 30))


def test_the_plain_test_is_scipys():
    assert paired_t_test(FIRST, SECOND) == pytest.approx(stats.ttest_rel(FIRST, SECOND).pvalue)


def test_overlap_widens_the_variance_as_nadeau_and_bengio_say():
    t = stats.ttest_rel(FIRST, SECOND).statistic / np.sqrt(1 + 30 * 0.5)
    assert paired_t_test(FIRST, SECOND, 0.5) == pytest.approx(2 * stats.t.sf(abs(t), 29))
    assert (verdict(FIRST, SECOND), verdict(SECOND, FIRST), verdict(FIRST, SECOND, 0.5)) == (
        1,
        -1,
        0,
    )


def test_the_sign_test_drops_ties():
    tally = Tally.of([1] * 9 + [0] * 5 + [-1])
    assert (str(tally), tally.sign_test) == ("9/5/1", pytest.approx(22 / 1024))
    assert Tally.of([0]).sign_test == 1


def test_equals_are_all_significantly_best():
    assert significantly_best({"a": FIRST, "b": SECOND, "c": FIRST.copy()}) == ["a", "c"]
