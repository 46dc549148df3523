// List the text that leaves the screen or its box, and the numbers that are broken across lines
// or that could lose their minus sign in that way.
() => {
  const faults = [];
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const boxesOf = (node, start, end) => {
    const range = new Range();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((box) => box.width);
  };
  while (texts.nextNode()) {
    const node = texts.currentNode;
    const holder = node.parentElement.closest("td, th, li, p, section, header");
    const room = (holder?.getClientRects().length ? holder : document.body).getBoundingClientRect();
    const right = Math.min(room.right, document.documentElement.clientWidth);
    const boxes = boxesOf(node, 0, node.data.trimEnd().length);
    if (boxes.some((box) => box.left < room.left - 1 || box.right > right + 1)) {
      faults.push(`outside: ${node.data}`);
    }
    for (const { 0: number, index } of node.data.matchAll(/(?<![\p{L}\d])\d[\d,.]*\d/gu)) {
      const tops = boxesOf(node, index, index + number.length).map((box) => box.top);
      if (new Set(tops).size > 1) faults.push(`broken: ${number}`);
    }
  }
  for (const text of document.querySelectorAll("main p, main td")) {
    const bare = [...text.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
    if (bare.some((node) => /(^|\s)-\D?\d/.test(node.data))) faults.push(`minus: ${text.innerText}`);
  }
  for (const element of document.querySelectorAll("html, main *:not(input)")) {
    if (element.clientWidth && element.scrollWidth > element.clientWidth + 1) {
      faults.push(`scrolls: ${element.outerHTML.slice(0, 80)}`);
    }
  }
  return faults;
}
