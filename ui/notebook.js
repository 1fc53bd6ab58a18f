// Shows the frames that notebook.py sends, and sends back what is clicked.
function render({ model, el }) {
  el.classList.add("railgym-board");
  el.innerHTML = `<div class="picture"></div><button type="button"></button><p aria-live="polite"></p>
    <details><summary>Rules</summary><div></div></details>`;
  const [picture, button, caption, rules] = el.children;
  let timer, shown;

  function show(number) {
    const { frames, hints, pause, rules: text } = model.get("view");
    clearTimeout(timer);
    shown = Math.min(number, frames.length - 1);
    picture.innerHTML = frames[shown].svg;
    caption.textContent = frames[shown].text;
    button.textContent = hints ? "Hide hints" : "Show hints";
    rules.lastChild.textContent = text;
    if (shown < frames.length - 1) timer = setTimeout(() => show(shown + 1), 1000 * pause);
  }

  function click(target) {
    const { step, frames } = model.get("view");
    if (shown < frames.length - 1) show(shown + 1); // a click hurries an agent
    else if (target.dataset.action) model.send({ step, action: Number(target.dataset.action) });
    else if (target.dataset.toggle) model.send({ step, toggle: Number(target.dataset.toggle) });
  }

  picture.onclick = (event) => click(event.target);
  picture.onkeydown = (event) => {
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      event.stopPropagation();
      click(event.target);
    }
  };
  button.onclick = () => model.send({ hints: !model.get("view").hints });
  const restart = () => show(0);
  model.on("change:view", restart);
  restart();
  return () => {
    clearTimeout(timer);
    model.off("change:view", restart);
  };
}

export default { render };
