// The live page: asks the session for its newest state, shows it, and says when it is too old.
// A screen's script gives `TrackerScreen`, with its `node`, `keys` and `doing`, and
// `show(state, images, routine)`. A routine call is for a new frame, with nothing else changed.

const byId = (id) => document.getElementById(id);
const setting = JSON.parse(byId("data").textContent);

let socket, shown = { state: {}, images: [] }, watchdog, ending;
const arrivals = [];
const send = (command) => socket.readyState === WebSocket.OPEN && socket.send(command);
const redraw = () => display.show(shown.state, shown.images);
const display = new TrackerScreen(setting, send, redraw);

function announce(className, status, reason) {
  document.body.className = className;
  setText(byId("status"), status);
  setText(byId("reason"), withFlags(reason ?? ""));
}

// Keeps the last picture, for the style sheet to grey out, and takes away all that was drawn on it.
function goStale(status, reason) {
  clearTimeout(watchdog);
  const { shot } = shown.state;
  shown.state = { ...shown.state, status: "stale", shot: shot && { size: shot.size, box: shot.box, marks: [[], []] } };
  shown.images.splice(1).forEach((image) => image?.close());
  announce("stale", status, reason);
  setText(byId("figures"), "");
  redraw();
}

// `born` is the earliest that the state's frame can have reached the session, by this page's clock.
function receive({ state, match }, images, born) {
  if (match) display.judge(match);
  const left = born + setting.stale_ms - performance.now();
  shown.state.command = state.command;
  setText(byId("note"), withFlags([state.note, ...(state.notes ?? [])].join(" ")));
  if (state.warnings) setText(byId("warnings"), withFlags(state.warnings.join(" ")));
  setText(commandButton.firstChild, state.command.replace(/^./, (letter) => letter.toUpperCase()) || "Wait");
  const tooOld = () => goStale("Stale picture", "No new frame has reached this page. Do not use the picture.");
  if (!state.shot) return goStale("No picture", state.reason);
  if (left <= 0) return tooOld(images.forEach((image) => image?.close()));
  clearTimeout(watchdog);
  watchdog = setTimeout(tooOld, left);
  if (state.shot.frame !== shown.state.shot?.frame) arrivals.push(performance.now());
  while (arrivals[0] < performance.now() - 2000) arrivals.shift();
  for (const image of shown.images) image?.close();
  const before = shown.state.shot; // The view only ever widens, so that it stands still.
  if (`${before?.size}` === `${state.shot.size}`) state.shot.box = boxAround(before.box, state.shot.box);
  shown = { state, images };
  announce(state.status, state.status, state.reason ?? (state.status === "ok" ? display.doing : ""));
  setText(byId("figures"), `Confidence ${state.confidence.toFixed(2)}. ${Math.round(arrivals.length / 2)} frames a second.`);
  display.show(state, images, !match);
}

function connect() {
  const from = (socket = new WebSocket(`ws://${location.host}${location.pathname}`));
  let asked;
  const ask = () => {
    asked = performance.now();
    send("");
  };
  from.onopen = ask;
  from.onmessage = async ({ data }) => {
    const message = JSON.parse(data);
    const born = asked + message.born_ms;
    // The session makes the next state while this one is drawn.
    const images = await decoded(message.state.shot?.images ?? []).finally(ask);
    if (from.readyState === WebSocket.OPEN) receive(message, images, born);
  };
  from.onclose = ({ code }) => {
    if (code === 1001) return goStale("Ended", "The session has ended.");
    goStale("No connection", "The session cannot be reached. Do not use the picture.");
    setTimeout(connect, 1000);
  };
}

// A session cannot be taken up again, so it ends only at a second press.
function end() {
  if (ending) return send("quit");
  setText(endButton.firstChild, "Again to end");
  ending = setTimeout(() => (ending = null, setText(endButton.firstChild, "End session")), 3000);
}

const keys = [
  ["Enter", "Wait", () => shown.state.command && send(shown.state.command)],
  ...display.keys,
  ["F", "Full screen", () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen())],
  ["Q", "End session", end],
];
const buttons = keys.map(([key, text, action]) => button([el("span", {}, text), el("kbd", {}, key)], (event) => {
  if (event.detail) event.currentTarget.blur();
  action();
}, { name: key }));
const [commandButton, endButton] = [buttons[0], buttons.at(-1)];
document.querySelector("footer .buttons").append(...buttons);
document.querySelector("main").append(display.node);

addEventListener("keydown", (event) => {
  const action = keys.find(([key]) => key.toLowerCase() === event.key.toLowerCase())?.[2];
  const pressesButton = event.key === "Enter" && event.target.matches("button");
  if (!action || pressesButton || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
addEventListener("resize", redraw);
connect();
