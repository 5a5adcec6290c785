"use strict";
// Text from results reaches the page only through textContent.

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// `changes` has one entry for each step. A value is marked if it differs from that at step `since`.
function drawState(body, changes, step, since) {
  const at = (n) => new Map(changes.slice(0, n + 1).flatMap(Object.entries));
  const now = at(step), before = at(since), nothing = ["", "", ""];
  body.replaceChildren();
  for (const subject of at(changes.length).keys()) {
    const row = body.insertRow();
    row.append(element("th", subject));
    (now.get(subject) ?? nothing).forEach((value, layer) => {
      const old = (before.get(subject) ?? nothing)[layer];
      const shown = value === old ? [value] : [element("mark", value || "—"), element("del", old)];
      row.insertCell().append(...shown);
    });
  }
}

// Position 0 is the start, and position n is after the nth row.
class Stepper {
  position = 0;

  constructor(finding) {
    this.finding = finding;
    this.lanes = finding.querySelector(".lanes");
    this.rows = [...this.lanes.querySelectorAll("tbody tr")];
    this.changes = JSON.parse(finding.querySelector("script")?.textContent ?? "null");
    for (const button of finding.querySelectorAll("[data-move]")) {
      button.addEventListener("click", () => this.move(this.position + Number(button.dataset.move)));
    }
    this.rows.forEach((row, index) => {
      row.addEventListener("click", (event) => event.target.closest("a") || this.move(index + 1));
    });
    new ResizeObserver(() => this.fit()).observe(finding);
    this.show(0);
  }

  // The address follows, so that it can be sent to someone.
  move(position) {
    this.show(position);
    const row = this.rows[this.position - 1];
    row?.scrollIntoView({ block: "nearest" });
    history.replaceState(null, "", `#${(row ?? this.finding).id}`);
  }

  show(wanted) {
    const { finding, rows } = this, position = Math.max(0, Math.min(rows.length, wanted));
    this.position = position;
    rows.forEach((row, index) => {
      row.classList.toggle("now", index + 1 === position);
      row.classList.toggle("later", index + 1 > position);
    });
    // A disabled button would lose the focus, and the keys with it.
    const [back, next] = finding.querySelectorAll("[data-move]");
    back.ariaDisabled = position === 0;
    next.ariaDisabled = position === rows.length;
    finding.querySelector("output").value = position ? `After step ${rows[position - 1].dataset.step}` : "At the start";
    if (this.changes) {
      const frame = (at) => Number(rows[at - 1]?.dataset.frame ?? 0);
      drawState(finding.querySelector(".state tbody"), this.changes, frame(position), frame(position - 1));
    }
    this.fit();
  }

  fit() {
    const { lanes } = this, row = this.rows[this.position - 1];
    if (lanes.clientWidth !== this.width) {
      lanes.classList.remove("list");
      lanes.classList.toggle("list", lanes.scrollWidth > lanes.clientWidth);
      this.width = lanes.clientWidth;
    }
    lanes.scrollTop = row ? row.offsetTop - (lanes.clientHeight - row.offsetHeight) / 2 : 0;
  }
}

const steppers = new Map();
// The finding that gets the arrow keys while the focus is in no other.
let active = null;

function stepperOf(finding) {
  if (!steppers.has(finding) && finding?.querySelector(".lanes")) steppers.set(finding, new Stepper(finding));
  return steppers.get(finding);
}

function onKey(event) {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const finding = event.target.closest(".finding[open]") ?? active;
  if (!move || event.altKey || event.metaKey || event.target.tagName === "TEXTAREA" || !finding?.open) return;
  const { top, bottom } = finding.getBoundingClientRect(), stepper = stepperOf(finding);
  if (stepper && bottom > 0 && top < innerHeight) {
    event.preventDefault();
    stepper.move(stepper.position + move);
  }
}

async function copyText(button, text) {
  text.hidden = false;
  text.select();
  try {
    await navigator.clipboard.writeText(text.value);
    button.textContent = "Copied";
  } catch {
    button.textContent = document.execCommand("copy") ? "Copied" : "Copy it from below";
  }
}

function unfold(target) {
  for (let folder = target.closest("details"); folder; folder = folder.parentElement.closest("details")) {
    folder.open = true;
  }
  active = target.closest(".finding") ?? active;
}

function showTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (!target) return;
  unfold(target);
  const stepper = stepperOf(target.closest(".finding"));
  stepper?.show(stepper.rows.indexOf(target) + 1);
  if (stepper?.position) {
    stepper.finding.querySelector(".controls").scrollIntoView();
    target.scrollIntoView({ block: "nearest" });
  } else {
    target.scrollIntoView();
  }
}

// Back returns to the link that was followed, at the height where it was.
function onLink(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const place = { link: [...document.links].indexOf(link), top: link.getBoundingClientRect().top };
  const stays = link.hash === location.hash;
  history.replaceState(stays ? null : place, "");
  if (stays) setTimeout(showTarget);
}

function arrive(place) {
  const link = document.links[place?.link];
  if (!link) return showTarget();
  unfold(link);
  link.focus({ preventScroll: true });
  scrollBy(0, link.getBoundingClientRect().top - place.top);
}

for (const finding of document.querySelectorAll(".finding")) {
  const button = finding.querySelector(".copy");
  button.addEventListener("click", () => copyText(button, finding.querySelector("textarea")));
  finding.addEventListener("click", () => (active = finding));
  finding.addEventListener("toggle", () => stepperOf(finding));
}
document.addEventListener("keydown", onKey);
document.addEventListener("click", onLink);
// After the browser's own scrolling, which knows nothing of steps or of what is folded away.
addEventListener("popstate", (event) => setTimeout(arrive, 0, event.state));
addEventListener("load", () => setTimeout(showTarget));
