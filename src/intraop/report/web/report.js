// Lays out the sections that page.py embeds, and gives the keys to one of their players.

const { sections, in_study: inStudy } = JSON.parse(document.getElementById("data").textContent);
const screens = new Map();

function section(data, n) {
  const player = data.player && new Player(data.player);
  const list = (tag, className, items) => items.length && el(tag, { className }, items);
  const summary = el("div", { className: "summary" },
    el("div", { className: `verdict ${data.level}` }, el("h2", {}, data.title), el("p", {}, withFlags(data.verdict))),
    el("div", { className: "tiles" }, data.tiles.map(([value, label]) => el("div", {}, el("b", {}, value), label))));
  const screen = player && el("div", { className: "screen" }, summary, player.screen);
  if (player) screens.set(screen, player);
  return el("section", { id: `section${n}` }, screen || summary, player?.hint,
    list("ul", "notes", data.notes.map((note) => el("li", {}, withFlags(note)))),
    list("div", "figures", data.figures.map(still)),
    data.legend.length && legend(data.legend),
    player?.charts,
    data.facts.length && el("details", {}, el("summary", {}, "Settings and sources"),
      el("dl", {}, data.facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]))));
}

document.querySelector("main").append(...sections.map(section));
const nav = document.querySelector("nav");
if (inStudy) {
  // The name is read from the address and not stored, since a folder may be named after a patient.
  const name = decodeURIComponent(location.pathname.split("/").at(-2));
  document.title = document.querySelector("h1").textContent = name;
  nav.append(el("a", { href: "../index.html" }, "← All cases"));
}
if (sections.length > 1) nav.append(...sections.map(({ title }, n) => el("a", { href: `#section${n}` }, title)));

// Keys go to the player last used while a third of it is in view, else to the one most in view.
let used = null;
function keyed() {
  const inView = (screen) => {
    const { top, bottom, height } = screen.closest("section").getBoundingClientRect();
    return (Math.min(bottom, innerHeight) - Math.max(top, 0)) / Math.min(height, innerHeight);
  };
  if (used && inView(used) < 1 / 3) used = null;
  const screen = used ?? [...screens.keys()].sort((a, b) => inView(b) - inView(a))[0];
  for (const each of screens.keys()) each.classList.toggle("idle", each !== screen);
  return screen;
}

for (const type of ["pointerdown", "focusin", "scroll"]) {
  addEventListener(type, ({ target }) => {
    used = target.closest?.("section")?.querySelector(".screen") ?? used;
    keyed();
  });
}
addEventListener("hashchange", () => (used = null));

addEventListener("keydown", (event) => {
  const screen = keyed();
  const action = screens.get(screen)?.action(event);
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && event.key !== "z");
  if (!action || modified) return;
  // Space presses a control that was reached with Tab.
  if (event.key === " " && screen.parentNode.contains(event.target) && event.target.matches(":is(button, summary, input):focus-visible")) return;
  event.preventDefault();
  action();
});
addEventListener("click", (event) => event.detail && event.target.closest("button, input")?.blur());

function layOut() {
  document.body.style.setProperty("--header", `${document.querySelector("header").offsetHeight}px`);
  for (const player of screens.values()) player.layOut();
  keyed();
}
addEventListener("resize", layOut);
layOut();
