/** Grafana's types as they apply to JSON, with each kind of panel held to its own options. */

import type { Dashboard, FieldConfig, FieldConfigSource, Panel, RowPanel } from "@grafana/schema";
import type * as Stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as Table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as Series from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** JSON spells an enum's members as their values. */
type AsJson<T> = T extends string
  ? `${T}`
  : T extends object
    ? { [Key in keyof T]: AsJson<T[Key]> }
    : T;

/** Grafana fills in the options that are left out. */
interface PanelOf<Type, Options, Custom> extends Omit<Panel, "type" | "options" | "fieldConfig"> {
  type: Type;
  options: Partial<Options>;
  fieldConfig: {
    defaults: Omit<FieldConfig, "custom"> & { custom?: Partial<Custom> };
    overrides: FieldConfigSource["overrides"];
  };
}

type AnyPanel =
  | RowPanel
  | PanelOf<"stat", Stat.Options, never>
  | PanelOf<"table", Table.Options, Table.FieldConfig>
  | PanelOf<"timeseries", Series.Options, Series.FieldConfig>;

export type Fleet = AsJson<Omit<Dashboard, "panels"> & { panels: AnyPanel[] }>;
