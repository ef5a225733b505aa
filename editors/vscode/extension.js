// @ts-check
"use strict";

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/**
 * Starts and stops wait for each other, or two quick changes of a setting would leave two servers.
 * @type {Promise<void>}
 */
let pending = Promise.resolve();

/**
 * @param {vscode.FileSystemWatcher} sources tells the server when an imported file changes on the disk
 * @param {vscode.LogOutputChannel} outputChannel
 * @returns {Promise<void>}
 */
async function restart(sources, outputChannel) {
  await stop();
  const settings = vscode.workspace.getConfiguration("tilec");
  const command = settings.get("path", "") || "tilec";
  const targets = settings.get("targets", /** @type {string[]} */ ([]));
  client = new LanguageClient(
    "tilec",
    { command, args: ["lsp", ...targets.map((target) => `--target=${target}`)] },
    { documentSelector: [{ language: "tile" }], synchronize: { fileEvents: sources }, outputChannel },
  );
  try {
    await client.start();
  } catch (failure) {
    void vscode.window.showErrorMessage(`"${command} lsp" did not start. Check the settings tilec.path and tilec.targets. ${failure}`);
  }
}

/** @returns {Promise<void>} */
async function stop() {
  const stopped = client;
  client = undefined;
  if (stopped?.isRunning()) {
    await stopped.stop().catch(() => {}); // the client then kills a server that does not answer
  }
}

/**
 * @param {vscode.ExtensionContext} context
 * @returns {Promise<void>}
 */
function activate(context) {
  const sources = vscode.workspace.createFileSystemWatcher("**/*.tile");
  const outputChannel = vscode.window.createOutputChannel("tilec", { log: true });
  const renew = () => (pending = pending.then(() => restart(sources, outputChannel)));
  const onSetting = vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("tilec") && renew());
  context.subscriptions.push(sources, outputChannel, onSetting);
  return renew();
}

/** @returns {Promise<void>} */
function deactivate() {
  return pending.then(stop);
}

module.exports = { activate, deactivate };
