// Shows the view that notebook.py sends, and sends back the move that is chosen in it.
const WAITING = "Waiting for the kernel…";
const SILENT = "No answer yet. The kernel may be busy with another cell. If it was restarted, run this cell again.";
const GONE = "The kernel has stopped, and this game is gone. Run the cell again for a new one.";
const ARROWS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

function render({ model, el }) {
  el.classList.add("railgym-board");
  el.dataset.lmSuppressShortcuts = "true"; // JupyterLab leaves the keys to the board
  el.innerHTML = `<div class="picture" tabindex="-1"></div><div role="status"></div>
    <nav><button type="button">Undo</button><button type="button"></button></nav><p aria-live="polite"></p>
    <div class="moves"></div><details><summary>Rules</summary><div></div></details>`;
  const [picture, status, nav, caption, moves, rules] = el.children;
  const [undo, hints] = nav.children;
  let view, shown, frameTimer, waitTimers = [];
  let selected = 0; // a bit for each die that is kept. It stays in the browser, so a busy kernel cannot lose it
  let state = "ready"; // or "settling" just after an agent's turn, "waiting" for the kernel, or "gone"

  const targets = () => [...picture.querySelectorAll("[role=button]")];
  const agentsAreMoving = () => shown < view.captions.length;

  function setState(next, text = "") {
    waitTimers.forEach(clearTimeout);
    state = el.dataset.state = next;
    status.textContent = text;
  }

  function show(number) {
    const focused = el.getRootNode().activeElement;
    const hadFocus = picture.contains(focused) || moves.contains(focused);
    clearTimeout(frameTimer);
    const turnReturns = number > shown && number === view.captions.length;
    shown = number;
    const moving = agentsAreMoving();
    if (turnReturns && state === "ready") {
      setState("settling"); // a late try to hurry the agent would play a move
      waitTimers = [setTimeout(() => setState("ready"), 1000 * view.settle)];
    }
    picture.innerHTML = view.frame;
    picture.firstChild.innerHTML = view.pictures[shown + (moving ? 0 : selected)].map((n) => view.elements[n]).join("");
    caption.textContent = moving ? view.captions[shown] : view.text;
    moves.replaceChildren(...(moving ? [] : view.moves.map(moveButton)));
    if (hadFocus) {
      const sameDie = picture.querySelector(`[data-toggle="${focused.dataset.toggle}"]`);
      (sameDie ?? targets()[0] ?? picture).focus({ preventScroll: true });
    }
    if (moving) frameTimer = setTimeout(() => show(shown + 1), 1000 * view.pause);
  }

  function moveButton([name, action]) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: name });
    button.dataset.move = action;
    return button;
  }

  function update() {
    const earlier = view;
    view = model.get("view");
    if (view.step !== earlier?.step || view.serial !== earlier.serial + 1 || view.captions.length) selected = 0;
    setState("ready");
    el.classList.toggle("with-hints", view.hints);
    hints.textContent = view.hints ? "Hide hints" : "Show hints";
    undo.setAttribute("aria-disabled", !view.can_undo);
    rules.lastChild.textContent = view.rules;
    show(0);
  }

  function send(message) {
    setState("waiting");
    const later = (text, seconds) => setTimeout(() => (status.textContent = text), 1000 * seconds);
    waitTimers = [later(WAITING, 0.3), later(SILENT, 8)];
    model.send({ serial: view.serial, ...message });
  }

  function press(target) {
    const { action, move, toggle } = target.dataset;
    // These two buttons still work while it waits, in case an interrupt has made the kernel drop a message.
    if (state === "gone" || (state !== "ready" && !nav.contains(target))) return;
    if (target === undo) view.can_undo && send({ undo: true });
    else if (target === hints) send({ hints: !view.hints });
    else if (agentsAreMoving()) show(shown + 1);
    else if (action ?? move) send({ action: Number(action ?? move) });
    else if (toggle) {
      selected ^= 1 << toggle;
      show(shown);
    }
  }

  // The second half of a double click, like a key that is held, would land on the next position.
  el.onclick = (event) => event.detail < 2 && !rules.contains(event.target) && press(event.target);
  el.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey || rules.contains(event.target)) return;
    if (event.key in ARROWS) {
      const all = targets(), at = all.indexOf(event.target);
      all.at(at < 0 ? 0 : (at + ARROWS[event.key]) % all.length)?.focus();
    } else {
      const target = { Enter: event.target, " ": event.target, u: undo, h: hints }[event.key];
      if (!target) return;
      if (!event.repeat) press(target);
    }
    event.preventDefault();
    event.stopPropagation();
  };

  // Only JupyterLab and Jupyter Notebook tell a widget of their kernel. Elsewhere, SILENT has to do.
  const kernelStatus = model.widget_manager?.kernel?.statusChanged;
  const onKernel = (_, now) => /restarting|dead|terminating/.test(now) && setState("gone", GONE);
  kernelStatus?.connect(onKernel);
  model.on("change:view", update);
  update();
  return () => {
    [frameTimer, ...waitTimers].forEach(clearTimeout);
    kernelStatus?.disconnect(onKernel);
    model.off("change:view", update);
  };
}

export default { render };
