"use strict";
const byId = (id) => document.getElementById(id);
const slider = byId("slider"), cursor = byId("cursor"), moves = byId("moves");
const last = Number(slider.max), left = Number(cursor.dataset.left), right = Number(cursor.dataset.right);

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

unpack(byId("board").dataset.frames).then(({ elements, frames, chances, turns }) => {
  function show(wanted) {
    const step = Math.min(Math.max(Math.round(wanted), 0), last);
    slider.value = step;
    byId("step").textContent = slider.ariaValueText = `Turn ${turns[step]} of ${turns[last]}`;
    byId("board").firstChild.innerHTML = frames[step].map((number) => elements[number]).join("");
    cursor.setAttribute("transform", `translate(${((right - left) * step) / Math.max(last, 1)})`);
    document.querySelectorAll(".chance").forEach((label, seat) => {
      label.textContent = `${(100 * chances[step][seat]).toFixed(1)}%`;
    });
    moves.querySelector(".current")?.classList.remove("current");
    const move = moves.children[step];
    if (move) {
      move.classList.add("current");
      moves.scrollTop = move.offsetTop - moves.clientHeight / 2;
      byId("caption").replaceChildren(...move.cloneNode(true).childNodes);
    } else {
      byId("caption").textContent = "This is the last position.";
    }
  }

  const move = (steps) => show(Number(slider.value) + steps);
  slider.oninput = () => move(0);
  byId("back").onclick = () => move(-1);
  byId("on").onclick = () => move(1);
  byId("moments").onclick = (event) => event.target.value && show(Number(event.target.value));
  moves.onclick = (event) => event.target.closest("li") && show(event.target.closest("li").value);
  byId("graph").onclick = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY);
    const { x } = point.matrixTransform(cursor.ownerSVGElement.getScreenCTM().inverse());
    show(((x - left) / (right - left)) * last);
  };
  document.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -last, End: last }[event.key];
    if (steps !== undefined && !event.altKey && !event.metaKey) {
      event.preventDefault();
      move(steps);
    }
  };
  move(0);
});
