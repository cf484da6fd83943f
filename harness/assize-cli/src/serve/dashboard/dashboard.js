// Everything that the server sends goes into the page as text, never as markup.

const API = "v1/admin/test-harness/";
const PAGE = 10;
const SVG_TAGS = new Set(["svg", "g", "line", "polyline", "circle", "text", "title"]);

const $ = (selector) => document.querySelector(selector);
const shownRun = () => location.hash.slice(1);
const drawn = new Map();
let offset = 0;
let round = 0;
let timer;
let refreshFailed = false;

function make(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

// Only when the data has changed, so that focus and selected text survive polling.
function draw(selector, data, render) {
  const text = JSON.stringify(data);
  if (drawn.get(selector) === text) return;
  drawn.set(selector, text);
  $(selector).replaceChildren(...[render(data)].flat(2).filter((node) => node != null));
}

function tell(text, tone = "bad") {
  Object.assign($("#notice"), { textContent: text, hidden: !text, className: tone });
}

async function call(path, method = "GET", body = undefined) {
  // A header holds bytes, and the server compares the key as UTF-8.
  const key = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("key") ?? ""));
  const headers = { "X-Admin-Api-Key": key, "Content-Type": "application/json" };
  const response = await fetch(API + path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server doesn't answer.");
  });
  if (response.status === 401) {
    signOut();
    throw new Error("That key is wrong.");
  }
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function figure(value) {
  if (value == null) return "–";
  return value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
}

// A title that starts with # marks a column of numbers.
function table(titles, rows, whenEmpty) {
  if (!rows.length) return whenEmpty && make("p", { class: "quiet" }, whenEmpty);
  const isNumber = (column) => titles[column].startsWith("#");
  const cell = (tag, column, content) => make(tag, isNumber(column) ? { class: "number" } : {}, content);
  const head = titles.map((title, column) => cell("th", column, title.replace("#", "")));
  const line = (row) => row.map((value, column) => cell("td", column, isNumber(column) ? figure(value) : value));
  const body = make("tbody", {}, rows.map((row) => make("tr", {}, line(row))));
  return make("div", { class: "scroll" }, make("table", {}, make("thead", {}, make("tr", {}, head)), body));
}

function section(title, titles, rows) {
  return rows.length ? [make("h3", {}, title), table(titles, rows)] : [];
}

function status({ status, passed }) {
  if (status === "completed") return make("span", { class: passed ? "good" : "bad" }, passed ? "passed" : "failed");
  const tone = { passed: "good", failed: "bad", error: "bad", blocked: "bad", interrupted: "bad" }[status];
  return make("span", { class: tone ?? "quiet" }, status);
}

const mode = (run) => run.run_type.replace("_test", "");
const started = (run) => new Date(run.started_at).toLocaleString();

function runsTable(runs) {
  const row = (run) => [
    make("a", { href: `#${encodeURIComponent(run.run_id)}` }, started(run)),
    mode(run), status(run), run.model_name, run.concurrency_level, run.summary.total_prompts, run.summary.failed,
    run.summary.throughput, run.summary.duration_ms?.p50,
  ];
  const titles = ["Started", "Mode", "Status", "Model", "#Concurrency", "#Executions", "#Failed", "#Per second", "#p50 ms"];
  return table(titles, runs.map(row), "No runs yet.");
}

function runFigures(run) {
  const { summary } = run;
  const tile = (name, value) => make("div", {}, make("b", {}, value), make("span", { class: "quiet" }, name));
  const times = [["Duration", summary.duration_ms], ["Cold start", summary.cold_start_ms], ["Tool call", summary.tool_call_ms]];
  const labels = Object.entries(run.metadata).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const others = ["cancelled", "skipped", "known_bug", "flaky"].filter((name) => summary[name] > 0);
  return [
    make("p", { class: "quiet" }, [started(run), `concurrency ${run.concurrency_level}`, ...summary.models, ...labels].join(" · ")),
    run.status === "running" ? make("progress", { max: run.total_prompts, value: summary.total_prompts, "aria-label": "Progress" }) : null,
    make("div", { class: "tiles" },
      tile("status", status(run)),
      tile("executions", `${figure(summary.total_prompts)} of ${figure(run.total_prompts)}`),
      ["successful", "failed", ...others].map((name) => tile(name.replace("_", " "), figure(summary[name]))),
      tile("per second", figure(summary.throughput))),
    run.problems.map((problem) => make("p", { class: "bad" }, problem)),
    section("Failures", ["Prompt", "#Count", "The first one's reason"],
      summary.failures.map((failure) => [failure.prompt_id, failure.count, failure.message])),
    section("Times", ["ms", "#avg", "#p50", "#p90", "#p99", "#max"],
      times.filter(([, it]) => it).map(([name, it]) => [name, it.mean, it.p50, it.p90, it.p99, it.max])),
    section("Prompts", ["Prompt", "#Executions", "#Failed", "#p50 ms", "#p99 ms"],
      Object.entries(summary.cases).map(([name, it]) => [name, it.executions, it.failed, it.duration_ms?.p50, it.duration_ms?.p99])),
    section("Tools", ["Tool", "#Calls"], Object.entries(summary.tool_call_breakdown)),
    section("Slowest tool calls", ["Tool", "Prompt", "#ms"],
      summary.slowest_tool_calls.slice(0, 3).map((slow) => [slow.tool_name, slow.prompt_id, slow.duration_ms])),
  ];
}

function executionsTable(results) {
  const row = (it) => [
    it.number, it.prompt_id, status(it), it.total_duration_ms, it.cold_start_time_ms,
    it.tool_calls.map((tool) => tool.name).join(", "), it.error_message,
  ];
  return table(["#No.", "Prompt", "Status", "#ms", "#Cold start", "Tools", "Reason"], results.map(row), "None.");
}

function chart(title, runs, series) {
  const lines = Object.entries(series).map(([name, read]) => [name, runs.map((run) => read(run.summary))]);
  const top = Math.max(...lines.flatMap(([, values]) => values.filter((value) => value != null)));
  if (!(top > 0)) return null;
  const x = (index) => (runs.length === 1 ? 180 : 56 + (index * 254) / (runs.length - 1));
  const y = (value) => 120 - (value / top) * 108;
  const grid = [0, top / 2, top].flatMap((value) => [
    make("line", { x1: 50, x2: 316, y1: y(value), y2: y(value) }),
    make("text", { x: 44, y: y(value) + 4, "text-anchor": "end" }, figure(value)),
  ]);
  const plot = ([name, values], number) => {
    const points = [...values.entries()].filter(([, value]) => value != null);
    const dot = ([index, value]) =>
      make("circle", { cx: x(index), cy: y(value), r: 3.5 }, make("title", {}, `${started(runs[index])}: ${name} ${figure(value)}`));
    const path = points.map(([index, value]) => `${x(index)},${y(value)}`).join(" ");
    return make("g", { class: `series${number}` }, make("polyline", { points: path }), points.map(dot));
  };
  const legend = lines.map(([name], number) => make("span", { class: `series${number}` }, ` ● ${name}`));
  return make("figure", {}, make("figcaption", {}, title, legend),
    make("svg", { viewBox: "0 0 320 130", role: "img", "aria-label": title }, grid, lines.map(plot)));
}

// Runs under another load or of other prompts say nothing about each other, so each kind has its own charts.
function trends(runs) {
  const kind = (run) => JSON.stringify([run.run_type, run.concurrency_level, run.rate, run.model_name, Object.keys(run.summary.cases)]);
  const groups = new Map();
  runs.forEach((run) => groups.set(kind(run), [run, ...(groups.get(kind(run)) ?? [])]));
  const charts = (alike) => {
    const [first, count] = [alike[0], Object.keys(alike[0].summary.cases).length];
    const load = `concurrency ${first.concurrency_level}${first.rate ? `, ${first.rate} arrivals a second` : ""}`;
    const what = [mode(first), first.model_name, load, count === 1 ? "1 prompt" : `${count} prompts`];
    return [
      make("h3", {}, what.filter(Boolean).join(", "), make("span", { class: "quiet" }, ` (${alike.length} runs, oldest first)`)),
      make("div", { class: "charts" },
        chart("Duration, ms", alike, { p50: (it) => it.duration_ms?.p50, p99: (it) => it.duration_ms?.p99 }),
        chart("Cold start, ms", alike, { p50: (it) => it.cold_start_ms?.p50, p99: (it) => it.cold_start_ms?.p99 }),
        chart("Throughput", alike, { "per second": (it) => it.throughput })),
    ];
  };
  const shown = [...groups.values()].filter((alike) => alike.length > 1).map(charts);
  return shown.length ? shown : make("p", { class: "quiet" }, "A trend shows once two runs with the same settings have completed.");
}

function drawRun(run) {
  $("#run").hidden = !run;
  if (!run) return;
  const { results, ...overview } = run;
  $("#run-title").textContent = `Run ${run.run_id}, ${mode(run)}`;
  $("#cancel").hidden = run.status !== "running";
  $("#earlier").disabled = offset === 0;
  $("#later").disabled = results.length <= PAGE;
  draw("#run-figures", overview, runFigures);
  draw("#executions", results.slice(0, PAGE), executionsTable);
}

async function refresh() {
  clearTimeout(timer);
  if (!sessionStorage.getItem("key")) return;
  const own = ++round;
  let isBusy = false;
  try {
    const type = $("#run-type").value;
    const { runs } = await call(`runs?limit=100${type && `&run_type=${type}`}`);
    if (own !== round) return;
    isBusy = runs.some((run) => run.status === "running");
    draw("#runs", runs, runsTable);
    draw("#trends", runs.filter((run) => run.status === "completed"), trends);
    const page = `?limit=${PAGE + 1}&offset=${offset}${$("#only-failed").checked ? "&status=failed" : ""}`;
    const run = shownRun() && (await call(`runs/${encodeURIComponent(shownRun())}${page}`));
    if (own !== round) return;
    drawRun(run);
    if (refreshFailed) tell("");
    refreshFailed = false;
  } catch (error) {
    tell(error.message);
    refreshFailed = true;
  }
  if (own === round) timer = setTimeout(refresh, isBusy ? 500 : 3000);
}

function showSignedIn(isSignedIn) {
  $("#sign-in").hidden = isSignedIn;
  $("main").hidden = $("#controls").hidden = !isSignedIn;
}

function signOut() {
  sessionStorage.removeItem("key");
  showSignedIn(false);
}

// Broken case files must not hide the runs, nor the emergency stop.
async function signIn() {
  try {
    const box = (prompt) =>
      make("label", { class: "inline", title: prompt.text ?? "" }, make("input", { type: "checkbox", name: "prompt", value: prompt.id }), prompt.id);
    draw("#prompts", (await call("prompts")).prompts, (prompts) => prompts.map(box));
  } finally {
    showSignedIn(Boolean(sessionStorage.getItem("key")));
  }
}

async function start(form) {
  const fields = new FormData(form);
  const { run_id } = await call("run", "POST", {
    mode: fields.get("mode"),
    prompt_ids: fields.getAll("prompt"),
    concurrency: Number(fields.get("concurrency")),
    num_executions: fields.has("executions") ? Number(fields.get("executions")) : null,
    model: fields.get("model").trim() || null,
  });
  location.hash = run_id;
}

async function emergencyStop() {
  const { message, errors } = await call("emergency-stop", "POST");
  tell([message, ...(errors ?? []).map((it) => `${it.run_id}: ${it.error}`)].join("\n"), errors ? "bad" : "good");
}

async function attempt(action) {
  tell("");
  try {
    await action();
  } catch (error) {
    tell(error.message);
  }
  await refresh();
}

// A second click, while the first is still being answered, would start a second run.
function on(target, type, action) {
  let isBusy = false;
  target.addEventListener(type, async (event) => {
    if (type === "submit") event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    await attempt(async () => {
      try {
        await action(target);
      } finally {
        isBusy = false;
      }
    });
  });
}

on($("#sign-in"), "submit", (form) => {
  sessionStorage.setItem("key", form.elements.key.value.trim());
  form.reset();
  return signIn();
});
on($("#sign-out"), "click", signOut);
on($("#start"), "submit", start);
on($("#start").elements.mode, "change", (select) => (select.form.elements.executions.disabled = select.value === "core_test"));
on($("#cancel"), "click", () => call(`runs/${encodeURIComponent(shownRun())}/cancel`, "POST"));
on($("#stop-all"), "click", emergencyStop);
on($("#run-type"), "change", () => {});
on($("#only-failed"), "change", () => (offset = 0));
on($("#earlier"), "click", () => (offset = Math.max(0, offset - PAGE)));
on($("#later"), "click", () => (offset += PAGE));
on(window, "hashchange", () => {
  offset = 0;
  $("#run").hidden = true;
  scrollTo(0, 0);
});

if (sessionStorage.getItem("key")) attempt(signIn);
else showSignedIn(false);
