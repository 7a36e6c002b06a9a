// Runs before the first paint, so that a dark page does not flash. The system's choice is the default.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    const isDark = (localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark";
    document.documentElement.classList.toggle("dark", isDark);
    const button = document.getElementById("theme");
    if (button) button.textContent = isDark ? "Light" : "Dark";
    dispatchEvent(new Event("theme"));
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("DOMContentLoaded", apply);
  addEventListener("click", ({ target }) => {
    if (target.id !== "theme") return;
    const wantsDark = !document.documentElement.classList.contains("dark");
    if (wantsDark === system.matches) localStorage.removeItem("theme");
    else localStorage.setItem("theme", wantsDark ? "dark" : "light");
    apply();
  });
}
