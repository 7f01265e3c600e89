// The Streamlit component. It only imports the dashboard's script, so that reruns need not resend it.

// Relative to the URL that the page was loaded from, like Streamlit's static files, to support any base path or proxy.
const baseUrl = new URL("corecalc/", performance.getEntriesByType("navigation")[0]?.name ?? location.href);

export default function loadComponent(component) {
  import(new URL("live.js", baseUrl)).then(
    (module) => module.default(component),
    () => {
      if (component.data.component !== "view") return;
      const message = document.createElement("p");
      message.className = "cc-notice cc-error";
      message.textContent = `The charts are missing because ${baseUrl} cannot be reached. A proxy must forward that path too.`;
      component.parentElement.replaceChildren(message);
    },
  );
}
