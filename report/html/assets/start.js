const WIDGETS = { table: plainTable, explorer: makeExplorer, chart: (figure, spec) => new Plot(figure, () => spec) };

words = await unpack(document.getElementById("words"));
await Promise.all([...document.querySelectorAll("[data-widget]")].map(async (holder) =>
  WIDGETS[holder.dataset.widget](holder, await unpack(holder))));
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((folded) => (folded.open = true)));
document.documentElement.dataset.ready = true;
