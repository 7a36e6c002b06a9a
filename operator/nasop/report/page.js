// Follows plot.js in one module. It draws a chart at a time, so that the page can be read meanwhile.
document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
const figures = JSON.parse(document.getElementById("figures").textContent);
for (const place of document.querySelectorAll(".chart")) {
  await plot(place, figures[place.id]);
  await new Promise((resolve) => setTimeout(resolve));
}
document.body.classList.add("drawn");
