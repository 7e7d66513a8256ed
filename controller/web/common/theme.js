// The switch between light and dark. Until it is used, the page follows the system.

/**
 * @param {HTMLElement} control
 * @param {(scheme: string) => void} [onSwitch]
 */
export function setUpTheme(control, onSwitch) {
  control.onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    onSwitch?.(style.colorScheme);
  };
}
