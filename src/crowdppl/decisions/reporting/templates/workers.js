// Only a page of rows is ever drawn, so a crowd of any size opens and sorts at once.
const PAGE = 15;
const PRINTED = 100;
const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("worker-rows").textContent);
const table = byId("worker-table");
const heads = [...table.querySelectorAll("th:has([role=button])")];
const compareText = new Intl.Collator("en", { numeric: true }).compare;
const count = (number) => number.toLocaleString("en");
const percent = (share, places) => (share === null ? "" : `${(100 * share).toFixed(places)}%`);
const plain = (text) => text.trim().replace(/\s+/g, " ").toLowerCase();
const names = new Map(rows.map((row) => [row, plain(row[0])]));
let view = { search: "", fewest: "", first: 0, column: null, sign: 1 };
let sorted = rows;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function evidence([whenTrue, whenFalse, favourite, copyOf, since]) {
  const [gives, backed] = table.hasAttribute("data-tags")
    ? ["Ticks", "the tags that others find"]
    : [`Says “${favourite}” for`, "the items that others call so"];
  const rates = [
    whenTrue !== null && `${percent(whenTrue, 0)} of ${backed}`,
    whenFalse !== null && `${percent(whenFalse, 0)} of ${whenTrue === null ? "the items that others judge otherwise" : "the rest"}`,
  ].filter(Boolean);
  return [
    since && `Changed at ${since}, and is judged from then on.`,
    copyOf && `Answers as “${copyOf}” does, mistakes included.`,
    rates.length ? `${gives} ${rates.join(", and ")}.` : "Nobody else answered these items.",
  ].filter(Boolean).join(" ");
}

function line([name, answers, accuracy, verdict, recall, certainty, ...grounds]) {
  const cells = [
    element("td", "name", name),
    element("td", "n", count(answers)),
    element("td", "n", percent(accuracy, 1)),
    element("td", "verdict", element("span", `badge ${verdict}`, verdict)),
    element("td", "n", percent(recall, 0)),
    element("td", "n", certainty > 0.99 ? "over 99%" : percent(certainty, 0)),
    element("td", "name whole quiet evidence", evidence(grounds)),
  ];
  heads.forEach((head, at) => {
    if (head.className === "n" && cells[at].textContent) cells[at].dataset.head = head.textContent.trim();
  });
  return element("tr", "", ...cells);
}

function matches() {
  const wanted = plain(view.search);
  const busy = sorted.filter((row) => row[1] >= Number(view.fewest));
  const exact = busy.filter((row) => names.get(row) === wanted);
  const others = busy.filter((row) => {
    const name = names.get(row);
    return name !== wanted && (name.includes(wanted) || row[3] === wanted);
  });
  return exact.concat(others);
}

function draw(first, size) {
  const found = matches();
  const page = found.slice(first, first + size);
  const filtered = found.length < rows.length ? ` that match, of ${count(rows.length)} in all` : "";
  table.tBodies[0].replaceChildren(...page.map(line));
  byId("place").textContent = page.length
    ? `Workers ${count(first + 1)} to ${count(first + page.length)} of ${count(found.length)}${filtered}`
    : "No match";
  byId("earlier").disabled = first === 0;
  byId("later").disabled = first + size >= found.length;
}

function show(changes) {
  view = { ...view, ...changes };
  if ("column" in changes && view.column !== null) {
    const { column, sign } = view;
    const compare = heads[column].className === "n" ? (a, b) => a - b : compareText;
    sorted = [...rows].sort((a, b) => sign * compare(a[column], b[column]));
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = sign > 0 ? "ascending" : "descending";
  }
  draw(view.first, PAGE);
  history.replaceState(view, ""); // so that Back finds the table as it was left
}

function restore() {
  show(history.state ?? {});
  for (const id of ["search", "fewest"]) byId(id).value = view[id];
}

heads.forEach((head, column) => {
  const sort = () => show({ column, sign: head.ariaSort === "ascending" ? -1 : 1, first: 0 });
  head.addEventListener("click", sort);
  head.addEventListener("keydown", (event) => event.key === "Enter" && sort());
});
for (const id of ["search", "fewest"]) {
  byId(id).addEventListener("input", () => show({ [id]: byId(id).value, first: 0 }));
}
byId("earlier").addEventListener("click", () => show({ first: view.first - PAGE }));
byId("later").addEventListener("click", () => show({ first: view.first + PAGE }));
addEventListener("hashchange", () => show({}));
addEventListener("pageshow", restore);
addEventListener("beforeprint", () => draw(0, PRINTED));
addEventListener("afterprint", () => draw(view.first, PAGE));
restore();
