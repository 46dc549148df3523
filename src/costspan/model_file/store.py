"""Saving and loading models."""

import json
import os

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from costspan.exceptions import InputError, without_notices
from costspan.model_file.archive import Archive, read_archive, refusing, write_archive
from costspan.model_file.integrity import check_model
from costspan.model_file.records import Reader, Writer
from costspan.model_file.schema import records


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no code, and that every later release will open.

    Parameters
    ----------
    model : classifier or pipeline
        A pipeline may have ``TableEncoder``, ``StandardScaler``, ``"passthrough"`` and other such
        pipelines before the classifier. A model that holds an estimator of your own is refused:
        use ``joblib.dump`` for that.
    path : str or path
        The file, which is replaced only once the new one is complete.

    Examples
    --------
    >>> import tempfile
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), C=1, gamma=1).fit([[0], [4]], ["ok", "sick"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.costspan")
    """
    writer = Writer(records())
    tree = writer.write(model)
    check_is_fitted(model)
    archive = Archive(tree, getattr(model, "metadata_", {}), writer.arrays)
    try:  # What could not be loaded is not written.
        json.dumps(archive.metadata, allow_nan=False)
        _build(archive)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"The model could not be loaded again ({str(error).rstrip('.')}), so it is not saved. "
            "Check what was changed since it was fitted, or fit it again."
        ) from error
    write_archive(archive, path)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Check and read a model file. Nothing in the file can run code.

    Parameters
    ----------
    path : str or path
        A file from :func:`save` or ``costspan fit --model``, of this release or an earlier one.

    Returns
    -------
    classifier or pipeline
        A pipeline, as the command line saves, has all the methods of its classifier too, such as
        ``decide`` and ``with_costs``.

    Examples
    --------
    >>> import tempfile
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), C=1, gamma=1).fit([[0], [4]], ["ok", "sick"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.costspan")
    ...     load(f"{folder}/model.costspan").predict([[4]]).tolist()
    ['sick']
    """
    return rebuild(read_archive(path), path)


def rebuild(archive: Archive, path: str | os.PathLike[str]) -> BaseEstimator:
    with refusing(path):
        return _build(archive)


def _build(archive: Archive) -> BaseEstimator:
    model = Reader(records(), archive.arrays).read(archive.model)
    with without_notices():
        check_model(model)
    if archive.metadata:
        model.metadata_ = archive.metadata
    return model
