// Only a page of rows is ever drawn, so a crowd of any size opens and sorts at once.
const PAGE = 15;
const ABOUT = { biased: "towards ", copy: "of " };
const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("worker-rows").textContent);
const table = byId("worker-table");
const heads = [...table.tHead.rows[0].cells];
const compareText = new Intl.Collator("en", { numeric: true }).compare;
const count = (number) => number.toLocaleString("en");
const percent = (share) => (share === null ? "" : `${(100 * share).toFixed(1)}%`);
let first = 0;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function line([name, answers, accuracy, verdict, certainty, about]) {
  const badge = element("span", `badge ${verdict}`, verdict);
  return element(
    "tr",
    "",
    element("td", "name", name),
    element("td", "n", count(answers)),
    element("td", "n", percent(accuracy)),
    element("td", "name", badge, about === undefined ? "" : ABOUT[verdict] + about),
    element("td", "n", certainty > 0.99 ? "over 99%" : percent(certainty)),
  );
}

function show(from) {
  const wanted = byId("search").value.toLowerCase();
  const found = rows.filter((row) => row[0].toLowerCase().includes(wanted) || row[3] === wanted);
  const page = found.slice(from, from + PAGE);
  first = from;
  table.tBodies[0].replaceChildren(...page.map(line));
  byId("place").textContent = page.length
    ? `${count(from + 1)} to ${count(from + page.length)} of ${count(found.length)}`
    : "No match";
  byId("earlier").disabled = from === 0;
  byId("later").disabled = from + PAGE >= found.length;
}

function sortBy(head, column) {
  const sign = head.ariaSort === "ascending" ? -1 : 1;
  const compare = head.classList.contains("n") ? (a, b) => a - b : compareText;
  rows.sort((a, b) => sign * compare(a[column], b[column]));
  for (const other of heads) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  show(0);
}

heads.forEach((head, column) => head.addEventListener("click", () => sortBy(head, column)));
byId("search").addEventListener("input", () => show(0));
byId("earlier").addEventListener("click", () => show(first - PAGE));
byId("later").addEventListener("click", () => show(first + PAGE));
show(0);
