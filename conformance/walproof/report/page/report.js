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
function makeStepper(finding, stepper) {
  const lanes = stepper.querySelector(".lanes"), rows = [...lanes.querySelectorAll("tbody tr")];
  const steps = [0, ...rows.map((row) => Number(row.dataset.step))];
  const data = stepper.querySelector("script"), changes = data && JSON.parse(data.textContent);
  const [back, next] = finding.querySelectorAll("[data-move]");
  let position = 0;

  function go(wanted) {
    position = Math.max(0, Math.min(rows.length, wanted));
    rows.forEach((row, index) => {
      row.classList.toggle("now", index + 1 === position);
      row.classList.toggle("later", index + 1 > position);
    });
    back.disabled = position === 0;
    next.disabled = position === rows.length;
    finding.querySelector("output").value = position ? `After step ${steps[position]}` : "At the start";
    lanes.scrollTop = position ? rows[position - 1].offsetTop - lanes.clientHeight / 2 : 0;
    if (changes) {
      const since = steps[Math.max(0, position - 1)];
      drawState(stepper.querySelector(".state tbody"), changes, steps[position], since);
    }
  }

  for (const button of [back, next]) {
    button.addEventListener("click", () => go(position + Number(button.dataset.move)));
  }
  rows.forEach((row, index) => row.addEventListener("click", () => go(index + 1)));
  finding.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move && !event.altKey && event.target.tagName !== "TEXTAREA") {
      event.preventDefault();
      go(position + move);
    }
  });
  go(0);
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

// A link's target may be folded away.
function reveal() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (let folder = target?.closest("details"); folder; folder = folder.parentElement.closest("details")) {
    folder.open = true;
  }
  target?.scrollIntoView();
}

for (const finding of document.querySelectorAll(".finding")) {
  const button = finding.querySelector(".copy"), stepper = finding.querySelector(".stepper");
  button.addEventListener("click", () => copyText(button, finding.querySelector("textarea")));
  if (stepper) finding.addEventListener("toggle", () => makeStepper(finding, stepper), { once: true });
}
addEventListener("hashchange", reveal);
reveal();
