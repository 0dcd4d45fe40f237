// Names, labels and messages reach the page only as text nodes. The key stays in memory.

const REFRESH_MS = 2000;
const SHOWN_NUMBER_COUNT = 8;
const SHOWN_ROW_COUNT = 20;
const CANVAS_SIDE = 1280; // a picture is drawn with its longer side this long

const byId = (id) => document.getElementById(id);

let key = "";
let models = new Map(); // by name
let chosenName = null;
let shownSignature = ""; // of the details on show, so that a refresh leaves a result alone
let latestRun = 0;
let chosenFile = null;
let holdsRows = false; // the text field

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

async function call(path, { body, type } = {}) {
  const headers = {};
  if (key) headers.Authorization = `Bearer ${key}`;
  if (type) headers["Content-Type"] = type;
  const response = await fetch(path, { method: body === undefined ? "GET" : "POST", headers, body });
  const json = await response.json();
  if (!response.ok) throw Object.assign(new Error(json.error), { status: response.status });
  return { json, headers: response.headers };
}

const get = async (path) => (await call(path)).json;
const modelPath = (name) => `v2/models/${encodeURIComponent(name)}`;
const predictionPath = (name) => `predictions/${encodeURIComponent(name)}`;
const canRerank = (task) =>
  task.input === "text" && task.output === "labels" && task.output_size === 1;
const takes = (task, kind) => Boolean(task?.input?.split("_or_").includes(kind));
const classifiesText = (task) => task.input === "text" && task.output === "labels" && !canRerank(task);
const embedsText = (task) => takes(task, "text") && task.output === "embedding";
const inWords = (name) => name.replaceAll("_", " ");

// The list of models

// The mean since the last refresh that saw a request.
function measure(model, statistics) {
  const total = { count: 0, ns: 0 };
  for (const version of statistics.filter(({ name }) => name === model.name)) {
    total.count += version.inference_stats.success.count;
    total.ns += version.inference_stats.success.ns;
  }
  const before = model.total?.count <= total.count ? model.total : { count: 0, ns: 0 };
  if (total.count > before.count) {
    model.latencyMs = (total.ns - before.ns) / (total.count - before.count) / 1e6;
  }
  model.total = total;
}

async function describe(model, row) {
  const isNew = model.version !== row.version || model.name === chosenName;
  Object.assign(model, { state: row.state, reason: row.reason, version: row.version });
  if (row.state !== "READY") {
    model.task = model.metadata = null;
  } else if (isNew || !model.task) {
    const path = `${modelPath(model.name)}/versions/${row.version}`;
    [model.metadata, model.task] = await Promise.all([get(path), get(`${path}/task`)]);
  }
}

async function readModels() {
  const index = (await call("v2/repository/index", { body: "{}" })).json;
  const statistics = (await get("v2/models/stats")).model_stats;
  const latestRows = new Map(index.map((row) => [row.name, row]));
  const found = new Map();
  for (const [name, row] of latestRows) {
    const model = models.get(name) ?? { name };
    await describe(model, row);
    measure(model, statistics);
    found.set(name, model);
  }
  models = found;
}

function activityOf({ task, total, latencyMs }) {
  if (!task) return "not loaded";
  const output = canRerank(task) ? "score" : task.output;
  const kind = task.input ? inWords(`${task.input} → ${output}`) : "tensors";
  if (!total.count) return kind;
  return `${kind} · ${latencyMs.toFixed(latencyMs < 10 ? 1 : 0)} ms · ${total.count} served`;
}

// Buttons are kept from one refresh to the next, so that they keep the focus.
function showList() {
  const buttons = [...models.values()].map((model) => {
    model.button ??= element("button", "");
    model.button.onclick = () => choose(model.name);
    model.button.ariaCurrent = model.name === chosenName;
    const state = model.state.toLowerCase();
    model.button.replaceChildren(
      element("strong", "", model.name),
      element("span", `state ${state}`, state),
      element("span", "note", activityOf(model)),
    );
    return model.button;
  });
  const list = byId("models");
  if (buttons.length !== list.children.length || buttons.some((b, i) => b !== list.children[i])) {
    list.replaceChildren(...buttons);
  }
}

// One model

const quoted = (word) => (/^[\w%./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function curlLine({ name, task }) {
  const command = (path, ...words) => {
    const authorization = key ? '-H "Authorization: Bearer $KEY" ' : "";
    return `curl ${authorization}${[...words, new URL(path, location).href].map(quoted).join(" ")}`;
  };
  const post = (path, fields) => command(path, "-d", JSON.stringify({ model: name, ...fields }));
  if (!task.input) return command(`${modelPath(name)}/infer`, "--data-binary", "@request.json");
  if (task.input === "image") return command(predictionPath(name), "-T", "cat.jpg");
  if (task.input === "rows") return command(predictionPath(name), "-T", "rows.csv");
  if (takes(task, "image")) {
    return command(`${predictionPath(name)}?candidate_labels=cat,dog`, "-T", "cat.jpg");
  }
  if (task.output === "answers") {
    return command(predictionPath(name), "-F", "question=Who loved it?", "-F", "context=I loved it");
  }
  if (canRerank(task)) return post("rerank", { query: "a question", texts: ["a", "b"] });
  if (task.output === "embedding") return post("v1/embeddings", { input: ["a", "b"] });
  return command(predictionPath(name), "-d", "I loved it");
}

function summaryOf({ state, reason, version, task }) {
  if (!task) return reason || state.toLowerCase();
  if (!task.input) return `Version ${version} ${task.reason}`;
  const inputs = {
    image: "an image",
    text: `up to ${task.max_input_tokens} tokens of text`,
    rows: `rows of ${task.columns?.length} columns`,
  };
  const input = task.input.split("_or_").map((kind) => inputs[kind]).join(" or ");
  const outputs = {
    labels: task.output_size === 1 ? "one score" : `scores for ${task.output_size} classes`,
    entities: "entities",
    embedding: `a vector of ${task.output_size} numbers`,
    sparse_embedding: `a sparse vector of ${task.output_size} numbers`,
    answers: "the answer to a question",
    boxes: `boxes for ${task.output_size} classes`,
    masks: `masks for ${task.output_size} classes`,
    tensors: "its tensors",
  };
  return `Version ${version} takes ${input} and gives ${outputs[task.output]}.`;
}

function tensorRows({ inputs, outputs }) {
  const row = (role) => (tensor) => {
    const cells = [role, tensor.name, tensor.datatype, `[${tensor.shape.join(", ")}]`];
    return element("tr", "", ...cells.map((text) => element("td", "", text)));
  };
  return [...inputs.map(row("input")), ...outputs.map(row("output"))];
}

const csvField = (name) => (/[",\r\n]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);

// A field is hidden unless it has a placeholder, which says what it is for.
function showFields(task) {
  const ranks = canRerank(task) || embedsText(task);
  const isQuestion = task.output === "answers";
  const placeholders = {
    query: isQuestion ? "A question" : ranks && "A query, to rank the lines below by",
    text: isQuestion ? "The text that holds the answer" : "Type some text",
    pair: classifiesText(task) && "A second text, if the model takes pairs",
    labels: classifiesText(task)
      ? "Labels of your own, with commas between, if the model judges entailment"
      : task.input === "image_or_text" && "Labels for the image, with commas between",
  };
  for (const [id, placeholder] of Object.entries(placeholders)) {
    Object.assign(byId(id), { hidden: !placeholder, placeholder });
    if (id !== "text") byId(id).value = "";
  }
  if (task.input === "rows") {
    byId("text").placeholder = "Rows in CSV, under a line that names the columns, or in JSON";
    byId("text").value = `${task.columns.map(csvField).join(",")}\n`;
  } else if (holdsRows) {
    byId("text").value = "";
  }
  holdsRows = task.input === "rows";
}

function showDetails() {
  const model = models.get(chosenName);
  byId("details").hidden = !model;
  const signature = JSON.stringify(model && [model.name, summaryOf(model), model.metadata, !key]);
  if (!model || signature === shownSignature) return;
  shownSignature = signature;
  latestRun++;
  chosenFile = null;

  const task = model.task;
  byId("name").textContent = model.name;
  byId("summary").textContent = summaryOf(model);
  byId("drop").hidden = !takes(task, "image");
  byId("text-form").hidden = !takes(task, "text") && !takes(task, "rows");
  byId("labels").hidden = true;
  byId("preview").hidden = true;
  byId("result").replaceChildren();
  byId("reference").hidden = !task;
  if (task) {
    showFields(task);
    byId("curl").textContent = curlLine(model);
    byId("copy").textContent = "Copy";
    byId("tensors").replaceChildren(...tensorRows(model.metadata));
  }
}

function choose(name) {
  chosenName = name;
  showList();
  showDetails();
}

// Trying it

// A class of a semantic mask has no score.
function scoreRow(label, score, colour) {
  const bar = element("div", "bar");
  bar.style.width = `${100 * Math.min(Math.max(Number(score) || 0, 0), 1)}%`;
  const name = element("span", "", label);
  name.title = label;
  if (colour) {
    name.prepend(element("i", "swatch"));
    name.firstChild.style.background = colour;
  }
  if (colour && score === null) return element("div", "score", name);
  const number = element("span", "", Number(score).toFixed(3));
  return element("div", "score", name, element("div", "track", bar), number);
}

const orSay = (rows, message) => (rows.length ? rows : [element("p", "", message)]);
const bestFirst = (pairs) =>
  pairs.sort((left, right) => right[1] - left[1]).map(([label, score]) => scoreRow(label, score));

function vectorRow(vector, name = "") {
  const numbers = vector.slice(0, SHOWN_NUMBER_COUNT).map((value) => Number(value).toFixed(4));
  if (vector.length > SHOWN_NUMBER_COUNT) numbers.push("…");
  return element("p", "vector", `${name}[${numbers.join(", ")}]`);
}

function tensorRow([name, values]) {
  const shape = [];
  for (let part = values; Array.isArray(part); part = part[0]) shape.push(part.length);
  return vectorRow([values].flat(Infinity), `${name} (${shape.join("×")}): `);
}

// Steps of the golden angle keep the hues of neighbours apart.
const colourOf = (index) => `hsl(${(index * 137.5 + 10) % 360} 85% 58%)`;

function contextOfSize(width, height) {
  return Object.assign(element("canvas", ""), { width, height }).getContext("2d");
}

// Returns a canvas's context with the picture on it, and the canvas's pixels for each of its own.
async function drawPicture(file) {
  const picture = await createImageBitmap(file);
  const scale = CANVAS_SIDE / Math.max(picture.width, picture.height);
  const context = contextOfSize(Math.ceil(picture.width * scale), Math.ceil(picture.height * scale));
  context.drawImage(picture, 0, 0, context.canvas.width, context.canvas.height);
  Object.assign(context.canvas, { role: "img", ariaLabel: "The image, with what was found in it" });
  picture.close();
  return { context, scale };
}

function drawBox(context, label, colour, [left, top, right, bottom]) {
  const [tagHeight, margin] = [34, 6];
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 5 });
  Object.assign(context, { font: "24px sans-serif", textBaseline: "middle" });
  context.strokeRect(left, top, right - left, bottom - top);
  const tagWidth = context.measureText(label).width + 2 * margin;
  const x = Math.max(Math.min(left, context.canvas.width - tagWidth), 0);
  const y = Math.max(top - tagHeight, 0);
  context.fillRect(x, y, tagWidth, tagHeight);
  context.fillStyle = "black";
  context.fillText(label, x + margin, y + tagHeight / 2);
}

async function boxRows(objects, file) {
  const { context, scale } = await drawPicture(file);
  const labels = [...new Set(objects.map(({ label }) => label))];
  const rows = objects.map(({ label, score, box }) => {
    const colour = colourOf(labels.indexOf(label));
    const corners = [box.xmin, box.ymin, box.xmax, box.ymax];
    drawBox(context, label, colour, corners.map((pixels) => pixels * scale));
    return scoreRow(label, score, colour);
  });
  return [context.canvas, ...orSay(rows, "No objects.")];
}

// A mask is white on black, so multiplying colours it, and adding it changes only its own pixels.
async function maskRows(segments, file) {
  const { context } = await drawPicture(file);
  const whole = [0, 0, context.canvas.width, context.canvas.height];
  context.globalAlpha = 0.5;
  context.fillRect(...whole);
  context.globalCompositeOperation = "lighter";
  for (const [index, { mask }] of segments.entries()) {
    const bytes = Uint8Array.from(atob(mask), (character) => character.charCodeAt(0));
    const bitmap = await createImageBitmap(new Blob([bytes]));
    const tinted = contextOfSize(...whole.slice(2));
    tinted.drawImage(bitmap, ...whole);
    bitmap.close();
    Object.assign(tinted, { globalCompositeOperation: "multiply", fillStyle: colourOf(index) });
    tinted.fillRect(...whole);
    context.drawImage(tinted.canvas, 0, 0);
  }
  const rows = segments.map(({ label, score }, index) => scoreRow(label, score, colourOf(index)));
  return [context.canvas, ...orSay(rows, "No objects.")];
}

const resultRows = {
  // JavaScript puts keys that are numbers in their own order.
  labels: (scores) => bestFirst(Object.entries(scores)),
  entities: (entities) =>
    orSay(
      entities.map(({ word, entity_group, score }) => scoreRow(`${entity_group}: ${word}`, score)),
      "No entities.",
    ),
  answers: ({ answer, score }) => [scoreRow(answer, score)],
  embedding: (vector) => [vectorRow(vector)],
  sparse_embedding: (entries) => {
    const largest = entries.sort((left, right) => right.value - left.value);
    const rows = largest.slice(0, SHOWN_NUMBER_COUNT);
    return [
      ...rows.map(({ index, value }) => scoreRow(`token ${index}`, value)),
      element("p", "", `${entries.length} numbers are not zero.`),
    ];
  },
  tensors: (tensors) => Object.entries(tensors).map(tensorRow),
  boxes: boxRows,
  masks: maskRows,
};

function footnote(headers) {
  const totalMs = Number(/total;dur=([\d.]+)/.exec(headers.get("Server-Timing"))?.[1]);
  const isTruncated = Number(headers.get("X-Truncated-Inputs")) > 0;
  const cut = isTruncated ? ` Only ${headers.get("X-Max-Input-Tokens")} tokens were read.` : "";
  return element("p", "note", `${totalMs.toFixed(1)} ms on the server.${cut}`);
}

async function run(path, request, makeRows) {
  const thisRun = ++latestRun;
  byId("result").replaceChildren(element("p", "note", "Running…"));
  let rows;
  try {
    const { json, headers } = await call(path, request);
    rows = [...(await makeRows(json, request.body)), footnote(headers)];
  } catch (error) {
    rows = [element("p", "error", error.message)];
  }
  if (thisRun === latestRun) byId("result").replaceChildren(...rows);
}

const chosenTask = () => models.get(chosenName).task;
const asJson = (value) => ({ body: JSON.stringify(value), type: "application/json" });

function predict(request) {
  return run(predictionPath(chosenName), request, resultRows[chosenTask().output]);
}

// Ranks the labels in their field, for an image or a text.
function classify(request, makeRows) {
  const query = new URLSearchParams({ candidate_labels: byId("labels").value });
  return run(`${predictionPath(chosenName)}?${query}`, request, makeRows);
}

function runImage(file) {
  if (!file || byId("drop").hidden) return;
  chosenFile = file;
  const preview = byId("preview");
  URL.revokeObjectURL(preview.src);
  preview.src = URL.createObjectURL(file);
  if (!byId("labels").value) return predict({ body: file });
  return classify({ body: file }, (ranks) => ranks.map(({ label, score }) => scoreRow(label, score)));
}

function rank(query, texts) {
  if (canRerank(chosenTask())) {
    return run("rerank", asJson({ model: chosenName, query, texts }), (ranks) =>
      ranks.map(({ index, score }) => scoreRow(texts[index], score)),
    );
  }
  const inputs = { source_sentence: query, sentences: texts };
  return run("similarity", asJson({ model: chosenName, inputs }), (cosines) =>
    bestFirst(cosines.map((cosine, index) => [texts[index], cosine])),
  );
}

function tableRows(reply, output) {
  const answers = Array.isArray(reply) && typeof reply[0] === "object" ? reply : [reply];
  return answers
    .slice(0, SHOWN_ROW_COUNT)
    .flatMap((answer, index) => [
      element("p", "note", `Row ${index + 1} of ${answers.length}`),
      ...resultRows[output](answer),
    ]);
}

function runText() {
  const [text, query, pair] = ["text", "query", "pair"].map((id) => byId(id).value);
  const plain = { body: text, type: "text/plain" };
  const { input, output } = chosenTask();
  if (input === "rows") return run(predictionPath(chosenName), plain, (json) => tableRows(json, output));
  if (output === "answers") return predict(asJson({ question: query, context: text }));
  if (query) return rank(query, text.split("\n").filter((line) => line.trim()));
  if (classifiesText(chosenTask()) && byId("labels").value) {
    return classify(plain, ({ labels, scores }) => labels.map((name, i) => scoreRow(name, scores[i])));
  }
  return predict(pair ? asJson({ text, text_pair: pair }) : plain);
}

async function refresh() {
  const status = byId("status");
  try {
    await readModels();
    const readyCount = [...models.values()].filter(({ task }) => task).length;
    status.textContent = `${readyCount} of ${models.size} models ready`;
    status.className = "";
    byId("key-form").hidden = true;
  } catch (error) {
    const needsKey = error.status === 401;
    const keyMessage = key ? "That key is wrong." : "This server needs a key.";
    status.textContent = needsKey ? keyMessage : `Cannot read the models: ${error.message}`;
    status.className = "error";
    if (needsKey) byId("key-form").hidden = false;
  }
  byId("openapi").hidden = Boolean(key) || !byId("key-form").hidden; // a link cannot send the key
  choose(models.has(chosenName) ? chosenName : models.keys().next().value);
}

function onEvent(target, type, handle) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    handle(event);
  });
}

onEvent(byId("key-form"), "submit", () => {
  key = byId("key").value.trim();
  refresh();
});
onEvent(byId("text-form"), "submit", runText);
onEvent(byId("labels"), "change", () => runImage(chosenFile));
onEvent(byId("file"), "change", ({ target }) => {
  runImage(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
onEvent(byId("preview"), "load", ({ target }) => (target.hidden = false));
onEvent(byId("preview"), "error", ({ target }) => (target.hidden = true));
onEvent(document, "dragover", () => byId("drop").classList.add("awaits"));
onEvent(document, "dragleave", () => byId("drop").classList.remove("awaits"));
onEvent(document, "drop", ({ dataTransfer }) => {
  byId("drop").classList.remove("awaits");
  runImage(dataTransfer.files[0]);
});
// Browsers offer the clipboard only over TLS and on localhost.
onEvent(byId("copy"), "click", async ({ target }) => {
  getSelection().selectAllChildren(byId("curl"));
  await navigator.clipboard?.writeText(byId("curl").textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

await refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden && byId("key-form").hidden) await refresh();
}
