// Draws a figure in the colours of theme.css, for the report and for the UI.

function themed(value, style, key = "") {
  if (typeof value === "string") {
    const name = key.endsWith("color") && value.match(/^var\((.*)\)$/)?.[1];
    return name ? style.getPropertyValue(name).trim() : value;
  }
  if (key === "annotations" || key === "shapes") return value.map((each) => themed(each, style));
  if (!value || typeof value !== "object" || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, themed(v, style, k)]));
}

export function plot(place, { data, layout }, tools = []) {
  const style = getComputedStyle(document.documentElement);
  const modebar = { bgcolor: "var(--card)", color: "var(--muted)", activecolor: "var(--accent)" };
  return Plotly.react(
    place,
    data.map((trace) => themed(trace, style)),
    themed({ modebar, ...layout }, style),
    {
      responsive: true,
      displaylogo: false,
      showTips: false,
      doubleClick: "autosize",
      modeBarButtons: [[...tools, "zoom2d", "pan2d", "resetScale2d", "toImage"]],
    },
  );
}
