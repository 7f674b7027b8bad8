// What the service sends to the page, as far as the page reads it. views.py makes these.

declare namespace Api {
  /** Since the epoch. */
  type Seconds = number;
  type IsoTime = string;
  type Time = Seconds | IsoTime;
  /** From 0 to 1. */
  type Share = number;
  type Target = { estimator: string; entity: string };
  type Paging = { total: number; page: number; pages: number };

  // ---- Every view

  interface View {
    health: Health;
    setup: Setup;
  }

  interface Health {
    time: Seconds;
    started: Seconds;
    broker: string;
    connected: boolean;
    ready: boolean;
    catching_up: boolean;
    entities: number;
    rate: number;
    latency: number | null;
    rejected: number;
    denied: string[];
    store_failing: boolean;
    uncertain: number;
    lost: number;
    sessions_lost: number;
    store_errors: number;
    refused: number;
    faults: number;
    failed_reloads: number;
    stopped: string[];
    set_aside: number;
  }

  interface Setup {
    estimators: About[];
    timezone: string;
    shifts: string[];
    history: boolean;
    tiles: { url: string; attribution: string | null } | null;
    read_only: boolean;
    demo: boolean;
  }

  /** An estimator's config. */
  interface About {
    name: string;
    description: string | null;
    topics: string[];
    commands: string[];
    map: boolean;
    /** Its only entity, where the config names one. */
    entity: string | null;
    states: string[];
    decide_at: Share | null;
    threshold: Share | Record<string, Share> | null;
    /** For each input that is a rate, its unit in seconds. */
    rates: Record<string, number>;
  }

  // ---- Estimates

  /** What a list keeps of an estimate of any kind. */
  interface Brief {
    time?: IsoTime;
    state?: string;
    probability?: Share;
    decision?: string | null;
    since?: IsoTime;
    remaining?: { median: number; low: number; high: number | null };
    stale?: boolean;
    stale_since?: Seconds | null;
    learning?: boolean;
    offline?: string[];
    quiet?: string[];
    rejecting?: string[];
    success?: Share;
    found?: unknown;
    alerts?: number;
    headline?: Headline | null;
  }

  type Headline = { answer: string; label: string; probability: Share };

  interface Estimate extends Brief {
    time: IsoTime;
    readings: number;
  }

  /** Of a posterior or an HMM. */
  interface StatesEstimate extends Estimate {
    state: string;
    probability: Share;
    probabilities: Record<string, Share>;
    since: IsoTime;
    evidence?: Record<string, number>;
  }

  interface SearchEstimate extends Estimate {
    success: Share;
    outside: Share;
    drift?: {
      east: number;
      north: number;
      left_grid: Share;
      stranded?: Share;
      scenarios?: Record<string, Share>;
      beyond_forecast?: Record<string, Share>;
    };
  }

  interface Detail {
    inputs: Record<string, Input>;
    carried: { probabilities: Record<string, Share>; against: string; evidence: number };
    alerts: Record<string, { active: boolean }>;
    undecided?: { start: IsoTime }[];
    cycle?: { start: IsoTime | null } | null;
    learned?: { words: string[] };
  }

  type Input = { status: string; value: unknown; time: IsoTime | null; rejecting: boolean };

  /** What the demo's simulator knows. */
  interface Truth {
    state?: string;
    history?: [Seconds, string][];
    x?: number;
    y?: number;
    lat?: number;
    lon?: number;
  }

  // ---- Fleets

  interface Row extends Brief, Target {
    timeline?: Timeline;
    truth?: Truth | null;
  }

  /** Without history it has no period, and its rows have no timelines. */
  interface Rows extends Paging {
    entities: Row[];
    from?: IsoTime;
    to?: IsoTime;
  }

  type Summary = { total: number; states: Record<string, number>; stale: number; learning: number; alerts: number };

  /** That of a single entity also has its estimate. */
  interface Card extends Summary {
    estimator: string;
    entity?: string;
    estimate?: Estimate | null;
    headline?: Headline | null;
    truth?: Truth | null;
  }

  type Alert = Target & { name: string; since: IsoTime; stale: boolean };
  type Alerts = Paging & { alerts: Alert[] };

  /** A picture is null while it is being drawn, and empty if there is nothing to draw. */
  type Picture<Drawn> = Drawn | Record<string, never> | null;

  interface OverviewView extends View, Paging {
    cards: Card[];
    alerts: Alerts | null;
    [card: `picture/${string}`]: Picture<Chart | MapPreview | Rows>;
  }

  interface FleetView extends View, Rows {
    counts: Record<string, Summary>;
  }

  interface AlertsView extends View, Alerts {}

  interface FrameView extends View {
    /** The date in the config's zone. */
    today: string;
  }

  type TotalsRow = [
    estimator: string,
    entity: string,
    period: IsoTime,
    state: string,
    seconds: number,
    stays: number,
    shift?: string,
  ];
  type Totals = { rows: TotalsRow[] };

  // ---- Problems

  interface Rejection {
    time: Seconds;
    estimator: string | null;
    topic: string;
    code: string;
    reason: string;
    payload: string;
    count: number;
  }

  type Source = { estimator: string; input: string; topic: string };
  type Silent = Target & { offline: string[]; quiet: string[]; rejecting: string[] };

  interface ProblemsView extends View {
    rejected: Rejection[];
    rejected_unlisted: number;
    unheard: (Source & { entity: string | null; hint: string })[];
    unheard_total: number;
    quiet: (Source & { last: Seconds })[];
    quiet_total: number;
    silent: Silent[];
    silent_total: number;
    at_qos_0: { estimator: string; input: string }[];
    no_field: Record<string, number>;
  }

  // ---- One entity

  interface EntityView<Believed = Estimate, Drawn = Picture<Chart | SearchMap>> extends View {
    entity: string;
    estimate: Believed | null;
    headline: Headline | null;
    truth: Truth | null;
    picture: Drawn;
    detail?: Detail;
    lacking?: Record<string, number> | null;
  }

  type StatesView = EntityView<StatesEstimate, Picture<Chart>>;
  type SearchView = EntityView<SearchEstimate, SearchMap | null>;

  type Timeline =
    | { thinned: false; start: Seconds[]; end: Seconds[]; state: string[] }
    | { thinned: true; edges: Seconds[]; shares: Record<string, Share[]> };

  type Run = [state: string, start: Seconds, end: Seconds];
  type Interval = [start: Seconds, end: Seconds];
  type CycleEvent = {
    event: "finished";
    time: IsoTime;
    start: IsoTime;
    end: IsoTime;
    duration: number;
    unobserved?: number;
  };
  type AlertEvent = { event: "alert"; time: IsoTime; name: string; active: boolean };

  interface Channel {
    name: string;
    symbols: boolean;
    held: boolean;
    rate_per: number | null;
    thinned: boolean;
    time: Seconds[];
    value: (number | string | null)[];
  }

  interface Chart {
    from: Seconds;
    to: Seconds;
    now: Seconds;
    timeline: Timeline;
    estimates: { thinned: boolean; time: Seconds[]; stale: boolean[]; probabilities: Record<string, (Share | null)[]> };
    readings: Channel[];
    gaps: Interval[];
    forced: Interval[];
    labels: Run[];
    resets: Seconds[];
    decisions: [state: string, time: Seconds, readings: number][];
    runs: Run[];
    runs_total: number;
    events: (CycleEvent | AlertEvent | { event: "started" | "label" | "reset" | "relearn" })[];
    events_total: number;
  }

  // ---- A search

  /** West, south, east and north. */
  type Box = number[];
  /** A position in each notation. */
  type Written = Record<string, string>;
  type Shape<Properties> = GeoJSON.Feature<GeoJSON.Geometry, Properties>;
  type Point<Properties = unknown> = GeoJSON.Feature<GeoJSON.Point, Properties & { written?: Written }>;

  interface Lead {
    id: number;
    status: "open" | "confirmed" | "dismissed" | "clue" | "ruled_out";
    note: string | null;
    searcher: string | null;
    probability: Share;
    error: number;
    time: Seconds;
  }

  /** All the stretches of one track that have one status. */
  interface Track {
    searcher: string;
    sensor: string;
    track: string | null;
    status: string;
    reason: string | null;
    start: Seconds;
    end: Seconds;
    length: number;
    width: number;
  }

  type Area = { area: string; poa: Share; pod: Share; size: number };
  type Task = { searcher: string; sensor?: string | null; length: number; duration?: number | null; success: Share };
  type AreaTask = Task & { area: string; spacing: number; pod: Share };
  type RouteTask = Task & { at?: Time | null; pattern?: Pattern | null };
  type Pattern = { name: string; commence: number[]; heading: number; first_turn: string } & (
    | { radius: number }
    | { radius?: null; spacing: number }
  );

  /** The kind of feature in each layer. */
  interface Features {
    coast: Shape<unknown>;
    areas: Shape<Area>;
    regions: Shape<{ probability: Share }>;
    barriers: Shape<{ name: string; sensors: string[] }>;
    looks: Point<{ radius: number | null; cells: number | null }>;
    drift: Shape<{ length: number } | Flow | { origin: string | null; since: Seconds[]; written?: Written }>;
    suggested: Point<{ value: Share }>;
    routes: Shape<AreaTask | RouteTask>;
    tracks: Shape<Track>;
    advice: Point<{ peak: true; probability: Share } | { peak?: undefined; sensor: string; value: Share }>;
    leads: Point<Lead>;
    searchers: Point<{ searcher: string; sensor: string; time: Seconds }>;
  }

  type Flow = { cause: string; speed: number; towards: number };
  type LayerName = keyof Features;
  type Layers = { [Name in LayerName]: Features[Name][] };
  /** `shades` is a byte for each pixel, in base 64. */
  type Heat = { bounds: Box; cell: number; highest: Share; shape: number[]; shades: string };

  interface MapPreview {
    earth: boolean;
    heat: Heat;
    focus: Box;
    layers: Partial<Layers>;
  }

  interface SearchMap extends MapPreview {
    layers: Layers;
    moves: boolean;
    sweepers: string[];
    rest: Share;
    plan: { time: Time; success: Share } | null;
    forecasts: { cause: string; end: Time | null; retired: unknown }[];
    debriefs: { id: number; area: string; pod: Share; searcher: string | null; time: Seconds }[];
    success: [Seconds, Share][];
    ledger: { looks: number } | null;
    areas_named: boolean | null;
    events: { time: IsoTime; text: string }[];
    events_total: number;
  }
}
