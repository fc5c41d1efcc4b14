// The page follows the system's light or dark, unless the button says otherwise.

const themes = ["system", "light", "dark"];

export function offerThemes(button) {
  const apply = (theme) => {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
    localStorage.setItem("theme", theme);
    button.onclick = () => apply(themes[(themes.indexOf(theme) + 1) % themes.length]);
  };
  apply(localStorage.getItem("theme") ?? "system");
}
