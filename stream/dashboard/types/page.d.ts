// The page's own types that several modules share.

/** No plain object is a child, so nothing that the service sent can be taken for an element's attributes. */
type Child = import("preact").VNode | string | number | Nothing | true | readonly Child[];
/** What `condition && value` may give instead. */
type Nothing = false | null | undefined | "";

type EventOn<Kind, Target = HTMLElement> = Kind & { currentTarget: Target; target: HTMLElement };

interface Attributes {
  [name: string]: unknown;
  /** Markup is never set. */
  dangerouslySetInnerHTML?: never;
  innerHTML?: never;
  onClick?: (event: EventOn<MouseEvent>) => unknown;
  onKeyDown?: (event: EventOn<KeyboardEvent>) => unknown;
  onFocusOut?: (event: EventOn<FocusEvent> & { relatedTarget: Node | null }) => unknown;
  onChange?: (event: EventOn<Event, HTMLInputElement>) => unknown;
  onInput?: (event: EventOn<Event, HTMLInputElement>) => unknown;
  onSubmit?: (event: EventOn<SubmitEvent, HTMLFormElement>) => unknown;
  [pointer: `onPointer${string}`]: (event: EventOn<PointerEvent>) => unknown;
}

interface Describe {
  (tag: string, attributes: Attributes, ...children: Child[]): import("preact").VNode;
  (tag: string | (() => Child), ...children: Child[]): import("preact").VNode;
  <Props>(
    component: (props: Props) => Child,
    props: NoInfer<Omit<Props, "children">> & { key?: string },
    ...children: Child[]
  ): import("preact").VNode;
}

type Kept<Value> = { current: Value | null };
type Optional<Value> = [Value | null, (value: Value | null | ((before: Value | null) => Value)) => void];

type Query = Record<string, string | undefined>;
/** Null, undefined and the empty string leave a key out. */
type QueryChanges = Record<string, string | number | boolean | null | undefined>;
type Span = { from: Api.Seconds; to: Api.Seconds };
type Column<Row> = [header: Child, cell: (row: Row) => Child, classes?: string];
/** `[value, text]`, or one string for both. */
type Choice = string | readonly string[];

/** A view is `current` if it answers this very query, and not the one before. */
type ScreenProps<View> = { view: View; query: Query; setup: Api.Setup; current: boolean };

/** `frame` makes the page's heading. */
type EntityProps<View> = Omit<ScreenProps<View>, "current"> & {
  about: Api.About;
  target: Api.Target;
  frame: (...tools: Child[]) => Child;
};

/** `data` is in uPlot's form. `marked` lists the points that get a dot. */
interface Plotted {
  data: (number | null)[][];
  series: import("uplot").Series[];
  marked?: number[];
  range?: [number, number];
  ticks?: () => number[];
  label?: (tick: number) => string;
}

/** `read` says what stood at a time, or came within `reach` of it. `rows` names the rows of a lane of symbols. */
type Lane = { title: string; note?: string; read: (time: Api.Seconds, reach: number) => Child } & (
  | { timeline: Api.Timeline }
  | { plotted: Plotted; height: number; rows?: string[] }
);
