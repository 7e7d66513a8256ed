// What `tiphys report -o json` prints. controller/audit/report/data.py defines it, and leaves out default values.

export interface Run {
  uid: string;
  namespace: string;
  name: string;
  origin: string;
  phase: string;
  message: string;
  startedAt: string | null;
  finishedAt: string | null;
  nodes: number;
  events: number;
}

export interface PhaseChange {
  seq: number;
  time: number;
  phase: string;
  message?: string;
}

/** One run of a node. `argo retry` may give it several. */
export interface Life {
  changes: PhaseChange[];
  explanation: { headline: string; chain: number[]; notes?: number[] };
  started?: number;
  host?: string;
  wiped?: number;
  pod?: string;
  outputs?: Record<string, string>;
}

export interface ReportNode {
  name: string;
  label: string;
  lives: Life[];
  id?: string;
  step?: string;
  type?: string;
  template?: string;
  badge?: string;
  isHook?: boolean;
  box?: number;
  after?: number[];
  drawnAs?: number;
}

export interface Link {
  seq: number;
  time: number;
  node: string;
  basis: "observed" | "decided" | "inferred";
  text: string;
  details: string[];
}

export interface Report {
  workflow: Run;
  head: string;
  rootCause: number | null;
  outcome: Life;
  nodes: ReportNode[];
  unfiredHooks?: ReportNode[];
  events: { time: number; kind: string; text?: string; node?: number }[];
  links: Link[];
  criticalPath: { stage: string; start: number; end: number; node?: number; detail?: string }[];
  cause?: string;
  /** Only from the server. */
  hidesOutput?: boolean;
}
