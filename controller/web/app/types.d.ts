// What the API answers. /openapi.json lists its routes.

import type { Run } from "../run/types.js";

/** What a view is given. */
export interface Context {
  root: HTMLElement;
  /** The parts of the path after the first. */
  path: string[];
  query: URLSearchParams;
  /** Ends when the reader leaves the view. */
  signal: AbortSignal;
  /** A view may show another address of its own without being made again. It says whether it has. */
  follow?: (query: URLSearchParams) => boolean;
}

export interface Namespace {
  name: string;
  notice: string;
}

export interface ListedRun extends Run {
  pipeline: string | null;
  pipelineKind: string | null;
  labels: Record<string, string>;
  cause: { kind: string; subject: string; node: string; text: string } | null;
}

export interface Cell {
  phase: string;
  node: string;
  message: string;
  items: number;
  failed: number;
  retries: number;
  durationMs: number | null;
}

export interface GridRun extends ListedRun {
  durationMs: number | null;
  manualRetries: number;
  steps: Record<string, Cell> | null;
}

export interface Grid {
  steps: string[];
  runs: GridRun[];
  next: string | null;
}

export interface PipelineName {
  namespace: string;
  pipeline: string | null;
  pipelineKind: string | null;
}

export interface Outcomes {
  runs: number;
  failed: number;
  medianSeconds: number | null;
  p95Seconds: number | null;
}

export interface Figures extends Outcomes {
  flaky: number;
  lost: { attempts: number; seconds: number };
  previous: Outcomes;
}

export interface PipelineFigures extends Figures, PipelineName {
  steps: (Figures & { step: string })[];
}

export interface CauseGroup {
  kind: string;
  subject: string;
  step: string;
  host: string;
  runs: number;
  failedRuns: number;
  lost: Figures["lost"];
  pipelines: PipelineName[];
  firstAt: string;
  lastAt: string;
  lastRun: Pick<Run, "uid" | "namespace" | "name"> | null;
  text: string;
}

export interface Statistics {
  since: string;
  until: string;
  runs: number;
  failed: number;
  unreadable: number;
  pipelines: PipelineFigures[];
  causes: CauseGroup[];
}

export interface Change<Value = unknown> {
  before: Value;
  after: Value;
}

export interface StepOutcome {
  phase: string;
  exitCode: string | null;
  message: string;
  attempts: number;
  cached: boolean;
}

export interface StepDifference extends Change<StepOutcome | null> {
  step: string;
  node: string;
  inputs: (Change & { name: string; source: string })[];
  outputs: (Change & { name: string })[];
}

export interface StageTimes {
  stage: string;
  beforeMs: number;
  afterMs: number;
}

export interface Diff extends Change<Run & { durationMs: number }> {
  spec: (Change & { source: string; path: string })[];
  parameters: (Change & { name: string })[];
  configMaps: (Change & { configMap: string; key: string })[];
  images: (Change<{ name: string; digest: string }> & { container: string; steps: string[] })[];
  steps: StepDifference[];
  slower: { step: string; node: string; beforeMs: number; afterMs: number; stages: StageTimes[]; onCriticalPath: boolean }[];
  notes: string[];
}

export interface Decision {
  decision: string;
  because: string[];
}

export interface Ending {
  phase: string | null;
  message: string;
  durationMs: number | null;
}

export interface WhatIf {
  recorded: Ending;
  supposed: Ending;
  isEdited: boolean;
  divergence: { seq: number | null; time: string; recorded: Decision | null; supposed: Decision | null; detail: string } | null;
  changes: { node: string; recorded: string | null; supposed: string | null }[];
  unknowns: { node: string; reason: string; assume: string }[];
  assumed: Record<string, string>;
  notes: string[];
}
