// The shapes that the scripts share. Only the type checker reads this file.

type Measure = "delivered" | "recovered" | "repaired" | "cut";
type Minute = Record<Measure | "at_ms", number>;

/** GET /api/overview */
interface Overview {
  version: string;
  dialect: string;
  toolMode: string;
  model: string | null;
  contextWindow: number | null;
  keyRequired: boolean;
  totals: Record<Measure | "turns" | "retries" | "failed" | "handed_over", number>;
  tokens: { input: number; output: number; cachedPercent: number | null };
  latestFailure: (RunName & { turn: string }) | null;
  refusals: Refusals[];
  series: Minute[];
  agents: { name: string; snippet: string }[];
  upstreams: Upstream[];
  scores: Score[];
}

/** The agents' requests that were refused for one reason, with the time and the message of the latest. */
interface Refusals {
  reason: string;
  count: number;
  atMs: number;
  message: string;
}

interface Upstream {
  name: string;
  url: string;
  dialect: string;
  status: "ok" | "unreachable" | "failing" | "unknown";
  error: string | null;
  /** Both are null if `error` is. */
  errorAtMs: number;
  errorSource: "list" | "turn" | null;
  resting: boolean;
  models: number;
  quirks: string;
  learnt: { model: string; quirks: string }[];
  facts: { model: string; facts: Fact[] }[];
}

interface Fact {
  name: "window" | "tools" | "past_calls" | "parallel_calls" | "system_role" | "images" | "reasoning";
  value: number | boolean;
  /** `setting`, `learnt`, `list`, or the path of the server's route. */
  source: string;
}

interface Score {
  model: string;
  marks: Record<string, number>;
  firstTokenMs: number | null;
  inputTokens: number;
  outputTokens: number;
}

/** GET /api/settings */
interface Settings {
  modelMap: string;
  modelMapEnv: string;
  modelMapSaved: boolean;
  modelMapTargets: string[];
  revision: string;
  notStored: string | null;
  unmappedModels: string[];
  unlistedTargets: string[];
  dataSaveMode: "none" | "file" | "redis";
}

/** POST /api/setModelMap */
type MapChange = { revision: string } & ({ entries: { alias: string; target: string }[]; fallback: string } | { reset: true });

interface RowRefusal {
  index: number | null;
  field: string;
  message: string;
}

/** Two keys may use one id, so a run is named by both. */
interface RunName {
  id: string;
  owner: string;
}

/** An item of GET /api/runs */
interface RunSummary extends RunName {
  outcome: string;
  error: string;
  failed_turns: number;
  model: string;
  narration: string;
  turns: number;
  calls: number;
  updated_ms: number;
  /** The call that the model is writing now. */
  writing?: { tool: string; bytes: number };
}

/** What GET /api/runs can be narrowed by. */
type RunFilter = Partial<Record<"q" | "outcome" | "mark", string>>;

/** GET /api/run-progress/ID */
interface RunProgress extends RunSummary {
  started_ms: number;
  entries: Entry[];
  failures: Failure[];
  recordings: string[];
}

interface Failure {
  turn: string;
  number: number;
  at_ms: number;
  error: string;
}

/** A part of a repair's difference. It has one of these members. */
interface Piece {
  same?: string;
  removed?: string;
  added?: string;
  skipped?: number;
  unmarked?: number;
}

interface Detail {
  part: string;
  text: string;
  trimmed: number;
}

interface Entry {
  seq: number;
  at_ms: number;
  kind: string;
  text: string;
  turn?: string;
  details?: Detail[];
  difference?: Piece[];
}

type Field = "alias" | "target";

/** A row of the model map, as it is edited. */
interface Row extends Record<Field, string> {
  isRemoved?: boolean;
  /** What the page found wrong, as the keys of messages. */
  errors?: Partial<Record<Field, string | null>>;
  /** What the gateway said when it refused the row. */
  refusals?: Partial<Record<Field, string>>;
}

interface ModelMap {
  rows: Row[];
  fallback: Row;
}

interface Page {
  POLL_MS: number;
  /** Takes what follows the page's name in the address. */
  enter?(path: string[]): void;
  leave?(): void;
  load(): Promise<void>;
  /** Shows what was fetched. */
  draw(): void;
}

/** A message, or its form for each plural category. */
type Locale = Record<string, string | Partial<Record<Intl.LDMLPluralRule, string>>>;

/** The element that a selector such as "p.error" makes. */
type ElementOf<Selector> = HTMLElementTagNameMap[(Selector extends `${infer Tag}.${string}` ? Tag : Selector) &
  keyof HTMLElementTagNameMap];
