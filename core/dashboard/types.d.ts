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
  totals: Record<Measure | "turns" | "retries", number>;
  series: Minute[];
  agents: { name: string; snippet: string }[];
}

/** GET /api/settings */
interface Settings {
  modelMap: string;
  modelMapEnv: string;
  modelMapSaved: boolean;
  modelMapTargets: string[];
  unmappedModels: string[];
  dataSaveMode: "none" | "file" | "redis";
}

/** POST /api/setModelMap */
type MapChange = { entries: { alias: string; target: string }[]; fallback: string } | { reset: true };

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
  state: string;
  model: string;
  narration: string;
  turns: number;
  calls: number;
  updated_ms: number;
}

/** An item of GET /api/run-progress/ID */
interface Entry {
  seq: number;
  at_ms: number;
  kind: string;
  text: string;
}

type Field = "alias" | "target";

/** A row of the model map, as it is edited. */
interface Row extends Record<Field, string> {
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
  /** Fetches. `path` is what follows the page's name in the address. */
  load(path: string[]): Promise<void>;
  /** Shows what was fetched. */
  draw(): void;
}

/** A message, or its form for each plural category. */
type Locale = Record<string, string | Partial<Record<Intl.LDMLPluralRule, string>>>;

/** The element that a selector such as "p.error" makes. */
type ElementOf<Selector> = HTMLElementTagNameMap[(Selector extends `${infer Tag}.${string}` ? Tag : Selector) &
  keyof HTMLElementTagNameMap];
