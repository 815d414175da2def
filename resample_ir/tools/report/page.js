"use strict";

const views = document.querySelectorAll("#graph, #kernels, .pane .text");
let selector = null;

// Scrolls the view alone. scrollIntoView would move the page too.
function reveal(view) {
  const found = selector && view.querySelector(selector);
  if (!found) return;
  const inner = (found.closest(".card") ?? found).getBoundingClientRect();
  const outer = view.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    view.scrollTop += inner.top - outer.top - Math.max(outer.height - inner.height, 0) / 3;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    view.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }
}

// A source node is chosen where there is one, and otherwise the kernel.
function choose(element) {
  for (const old of document.querySelectorAll(".chosen")) old.classList.remove("chosen");
  const key = element && ("origin" in element.dataset ? "origin" : "kernel");
  selector = element && `[data-${key}="${element.dataset[key]}"]:not(path)`;
  if (!selector) return;
  for (const each of document.querySelectorAll(selector)) each.classList.add("chosen");
  for (const view of views) if (!view.contains(element)) reveal(view);
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest(".switches")) choose(target.closest("[data-origin], [data-kernel]"));
});

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") choose(null);
});

for (const box of document.querySelectorAll(".switches input")) {
  const pane = document.getElementById(box.value);
  pane.hidden = !box.checked; // a reload may have restored the box
  box.addEventListener("change", () => {
    pane.hidden = !box.checked;
    reveal(pane.querySelector(".text"));
  });
}

// A wide graph opens at its first input.
const graph = document.getElementById("graph");
const first = graph.querySelector(".box")?.getBoundingClientRect();
if (first) graph.scrollLeft = (first.left + first.right - graph.clientWidth) / 2 - graph.offsetLeft;
