// A reporter for Jest and Vitest that lists the tests which passed only when tried again.
import { appendFileSync } from "node:fs";

function note(file, titles) {
  const path = process.env.INVARIANT_RETRIES;
  if (path) appendFileSync(path, JSON.stringify([file, titles]) + "\n");
}

function noteTasks(file, tasks, outer) {
  for (const task of tasks ?? []) {
    const titles = [...outer, task.name];
    if (task.result?.state === "pass" && task.result.retryCount > 0) note(file, titles);
    noteTasks(file, task.tasks, titles);
  }
}

export default class Retries {
  // Jest
  onTestResult(_, { testFilePath, testResults }) {
    for (const test of testResults) {
      if (test.status === "passed" && test.invocations > 1) {
        note(testFilePath, [...test.ancestorTitles, test.title]);
      }
    }
  }

  // Vitest before 4
  onFinished(files = []) {
    for (const file of files) noteTasks(file.filepath, file.tasks, []);
  }

  // Vitest from 3
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task).filter(Boolean));
  }
}
