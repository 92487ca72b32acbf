// The search runs in a Worker, and browsers start none for a page that was opened from disk.
// There a hidden frame stands in for it. Zensical recognises this file by its name.
if (location.protocol === "file:") {
  window.Worker = class {
    constructor(src) {
      this.frame = Object.assign(document.createElement("iframe"), { hidden: true });
      this.scope = document.body.appendChild(this.frame).contentWindow;
      this.scope.postMessage = (data) => this.onmessage?.({ data });
      this.loaded = new Promise((onload) => {
        const page = this.scope.document;
        page.body.append(Object.assign(page.createElement("script"), { src, onload }));
      });
    }

    async postMessage(data) {
      await this.loaded;
      this.scope.dispatchEvent(new MessageEvent("message", { data: structuredClone(data) }));
    }

    terminate() {
      this.frame.remove();
    }
  };
}
