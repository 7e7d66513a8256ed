"""The dashboards. After a change, `python -m grafana.building` writes them to dashboards/."""

from pathlib import Path

from grafana_foundation_sdk.builders import stat, timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, DatasourceVariable, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from grafana.links import PERIOD, address, to_app
from grafana.panels import SOURCE, bars, lines, tile
from tiphys.controller.kube.shard_key import SHARDS

FOLDER = Path(__file__).with_name("dashboards")
JOB = 'job="$job"'
SCOPE = 'job="$job", namespace=~"$namespace"'

Rows = dict[str, list[stat.Panel | timeseries.Panel]]


def _sum(by: str, of: str) -> str:
    return f"sum by ({by}) ({of})" if by else f"sum({of})"


def now(metric: str, where: str = JOB, by: str = "") -> str:
    return _sum(by, f"{metric}{{{where}}}")


def each_second(metric: str, by: str = "") -> str:
    return _sum(by, f"rate({metric}{{{JOB}}}[$__rate_interval])")


def counted(metric: str, where: str, by: str) -> str:
    return _sum(by, f"increase({metric}{{{where}}}[$__interval])")


def in_all(metric: str, where: str, by: str = "") -> str:
    return f"round({_sum(by, f'increase({metric}{{{where}}}[$__range])')})"


def quantile(share: float, metric: str, where: str = JOB, window: str = "$__rate_interval") -> str:
    return f"histogram_quantile({share}, sum by (le) (rate({metric}_bucket{{{where}}}[{window}])))"


def spread(metric: str, where: str = JOB) -> dict[str, str]:
    return {"median": quantile(0.5, metric, where), "99th percentile": quantile(0.99, metric, where)}


def outcomes() -> Rows:
    phases, conditions = "argo_workflows_total_count", "tiphys_conditions_total"
    retries, missing, hooks = "tiphys_retry_decisions_total", "tiphys_pods_missing_total", "tiphys_hooks_finished_total"
    ended, failed = SCOPE + ', phase=~"Succeeded|Failed|Error"', SCOPE + ', phase=~"Failed|Error"'
    succeeded = in_all(phases, SCOPE + ', phase="Succeeded"')
    broken, gave_up = in_all(conditions, SCOPE + ', verdict="error"'), in_all(retries, SCOPE + ', decision="give-up"')
    share = f"{succeeded} / ({in_all(phases, ended)} > 0)"
    unfinished = now("argo_workflows_gauge", JOB + ', phase=~"Pending|Running"', "phase")
    failed_runs = [to_app(f"Runs that ended in {each}", f"/?phase={each}&{PERIOD}") for each in ("Failed", "Error")]
    of_phase = to_app("These runs", "/?phase=${__field.labels.phase}&" + PERIOD)
    of_namespace = to_app("Why they failed", "/causes?namespace=${__field.labels.namespace}&" + PERIOD)
    return {
        "In the chosen time": [
            tile("Success rate", "Of the workflows that ended.", share, "percentunit", "red", orange=0.8, green=0.95),
            tile("Succeeded", "Workflows.", succeeded, green=1),
            tile("Failed", "Workflows that ended in Failed or Error.", in_all(phases, failed), red=1).data_links(
                failed_runs
            ),
            tile("Retries", "Attempts after the first.", in_all(retries, SCOPE + ', decision="retry"'), blue=1),
            tile("Gave up", "Retried steps that failed for good.", gave_up, orange=1),
            tile("Missing pods", "Deleted or vanished before they ended.", in_all(missing, SCOPE), orange=1),
            tile("Failed hooks", "Lifecycle hooks and exit handlers.", in_all(hooks, failed), orange=1),
            tile("Broken conditions", "They could not be evaluated.", broken, red=1),
        ],
        "Workflows": [
            bars(
                "How they ended", "`tiphys explain NAME` says why.", {"{{phase}}": counted(phases, ended, "phase")}
            ).data_links([of_phase]),
            bars(
                "Where they failed", "By namespace.", {"{{namespace}}": counted(phases, failed, "namespace")}
            ).data_links([of_namespace]),
            lines("How long they took", "From start to end.", spread("tiphys_workflow_duration_seconds", SCOPE), "s"),
            lines("Under way", "In all namespaces.", {"{{phase}}": unfinished}),
            lines("Pods", "In all namespaces.", {"{{phase}}": now("argo_workflows_pods_gauge", by="phase")}),
            lines(
                "Waiting for a lock",
                "The ten longest lines at a mutex or semaphore.",
                {"{{lock_name}}": f"topk(10, {now('argo_workflows_locks_pending', SCOPE, 'lock_name')})"},
            ).no_value("none"),
        ],
        "Conditions and retries": [
            bars(
                "Conditions",
                "False is no fault: the step or hook was not to run.",
                {"{{condition}}: {{verdict}}": counted(conditions, SCOPE, "condition, verdict")},
                width=12,
            ),
            bars(
                "Retry decisions",
                "What followed each attempt, and why.",
                {"{{decision}} ({{why}})": counted(retries, SCOPE, "decision, why")},
                width=12,
            ),
        ],
        "Missing pods and hooks": [
            bars(
                "Missing pods",
                "Deleted: by a drain, a preemption or a person. Vanished: its deletion was never seen.",
                {"{{cause}}": counted(missing, SCOPE, "cause")},
            ),
            lines(
                "Hooks running", "A workflow waits for them.", {"{{hook}}": now("tiphys_hooks_running", SCOPE, "hook")}
            ),
            bars("Hooks finished", "With exit handlers.", {"{{phase}}": counted(hooks, SCOPE, "phase")}),
        ],
    }


def health() -> Rows:
    size, free, memory = (
        now("tiphys_log_size_bytes"),
        now("tiphys_log_free_bytes"),
        now("process_resident_memory_bytes"),
    )
    effects, watches = "tiphys_effect_failures_total", "tiphys_watch_failures_total"
    acting = model.ValueMap({"0": model.ValueMappingResult("Down"), "1": model.ValueMappingResult("Up")})
    leaders = now("argo_workflows_is_leader") + " or vector(0)"
    reaction = quantile(0.99, "tiphys_reaction_seconds", window="5m") + " >= 0"
    waiting, aside = now("tiphys_events_waiting"), now("tiphys_workflows_set_aside")
    lately = f"round(sum(increase(%s{{{JOB}}}[5m])))"
    return {
        "Now": [
            tile("Controller", "Whether one is acting.", leaders, base="red", green=1, orange=2).mappings([acting]),
            tile("Reaction", "99th percentile, over 5 minutes.", reaction, "s", "green", orange=1, red=5).no_value(
                "idle"
            ),
            tile("Backlog", "Events that are not durable yet.", waiting, base="green", orange=1000, red=10000),
            tile("Set aside", "Workflows that a fault has stopped.", aside, base="green", red=1),
            tile("Failed effects", "In the last 5 minutes.", lately % effects, base="green", orange=1),
            tile("Failed watches", "In the last 5 minutes.", lately % watches, base="green", red=1),
            tile(
                "Log volume",
                "The log's share of its room.",
                f"{size} / ({size} + {free})",
                "percentunit",
                "green",
                orange=0.7,
                red=0.85,
            ),
            tile("Memory", "Resident.", memory, "bytes"),
        ],
        "Speed": [
            lines(
                "Reaction time", "From an observation to its durable decisions.", spread("tiphys_reaction_seconds"), "s"
            ),
            lines(
                "Fold lag", "Observations waiting. If high, look at the CPU.", spread("tiphys_fold_lag_seconds"), "s"
            ),
            lines(
                "Commit time", "If high while the CPU is not, the disk is slow.", spread("tiphys_commit_seconds"), "s"
            ),
        ],
        "Load": [
            lines("Events appended", "Each second.", {"events": each_second("tiphys_events_appended_total")}, width=6),
            lines(
                "CPU",
                "It can use about one core.",
                {"cores": each_second("process_cpu_seconds_total")},
                "percentunit",
                6,
            ),
            lines("Memory", "It follows the unfinished workflows.", {"resident": memory}, "bytes", 6),
            lines("Log", "Retention keeps it in bounds.", {"size": size, "free": free}, "bytes", 6),
        ],
        "Kubernetes": [
            lines(
                "Requests",
                "Each second, by status. 0 is no answer; some 404s and 409s are usual.",
                {"{{status_code}}": each_second("argo_workflows_k8s_request_total", "status_code")},
                "reqps",
            ),
            lines(
                "Request time",
                "Watches aside.",
                spread("argo_workflows_k8s_request_duration", JOB + ', verb!="Watch"'),
                "s",
            ),
            lines(
                "Held back by rate limits",
                "How many requests are waiting, on average.",
                {
                    "--qps": each_second("argo_workflows_client_rate_limiter_latency_sum"),
                    "resourceRateLimit": each_second("argo_workflows_resource_rate_limiter_latency_sum"),
                },
            ),
        ],
        "Trouble": [
            bars("Failed effects", "Transient ones are tried again.", {"{{effect}}": counted(effects, JOB, "effect")}),
            bars(
                "Watches",
                "After a relist, gaps are the changes that the watch had missed.",
                {
                    "{{resource}} failed": counted(watches, JOB, "resource"),
                    "{{resource}} relisted": counted("tiphys_watch_relists_total", JOB, "resource"),
                    "gaps": counted("tiphys_watch_gaps_total", JOB, ""),
                },
            ),
            bars(
                "Warnings and errors",
                "Lines in the controller's output.",
                {"{{level}}": counted("argo_workflows_log_messages", JOB + ', level=~"warning|error"', "level")},
            ),
        ],
    }


def replicas() -> Rows:
    def each(query: str) -> dict[str, str]:
        return {"{{instance}}": query}

    held, cpu = "tiphys_shards_held", each_second("process_cpu_seconds_total", "instance")
    reaction = f"sum by (instance, le) (rate(tiphys_reaction_seconds_bucket{{{JOB}}}[$__rate_interval]))"
    running = now("argo_workflows_gauge", JOB + ', phase=~"Pending|Running"', "instance")
    moves = "tiphys_shard_moves_total"
    return {
        "Now": [
            panel.span(6)
            for panel in (
                tile("Replicas", "That have a Lease.", f"max(tiphys_replicas{{{JOB}}})", base="red", orange=1, green=2),
                tile("Unserved shards", "Their workflows wait.", f"{SHARDS} - {now(held)}", base="green", red=1),
                tile("Leaders", "One grants locks.", now("argo_workflows_is_leader"), base="red", green=1, orange=2),
                tile("Moves", "Shards taken in the chosen time.", in_all(moves, JOB + ', move="took"')),
            )
        ],
        "Shares": [
            lines("Shards", f"Of {SHARDS}.", each(now(held, by="instance"))),
            lines("Workflows", "Pending or running.", each(running)),
            lines("Leader", "It also runs CronWorkflows.", each(now("argo_workflows_is_leader", by="instance"))),
        ],
        "Load": [
            lines("CPU", "Each can use about one core.", each(cpu), "percentunit"),
            lines("Memory", "Resident.", each(now("process_resident_memory_bytes", by="instance")), "bytes"),
            lines("Events appended", "Each second.", each(each_second("tiphys_events_appended_total", "instance"))),
        ],
        "Speed": [
            lines("Reaction time", "99th percentile.", each(f"histogram_quantile(0.99, {reaction})"), "s"),
            lines("Backlog", "Events that are not durable yet.", each(now("tiphys_events_waiting", by="instance"))),
            lines(
                "Requests", "To Kubernetes.", each(each_second("argo_workflows_k8s_request_total", "instance")), "reqps"
            ),
        ],
    }


def _choice(name: str, metric: str) -> QueryVariable:
    variable = QueryVariable(name).label(name.title()).datasource(SOURCE).query(f"label_values({metric}, {name})")
    return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.ALPHABETICAL_ASC)


def _json(uid: str, title: str, since: str, rows: Rows, *variables: QueryVariable) -> str:
    others = DashboardLink("Tiphys").type(model.DashboardLinkType.DASHBOARDS).tags(["tiphys"])
    board = (
        Dashboard(title)
        .uid(uid)
        .tags(["tiphys"])
        .time(since, "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).include_vars(True))
        .link(to_app("Runs", f"/?{PERIOD}"))
        .link(to_app("Failures by cause", f"/causes?{PERIOD}"))
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in (_choice("job", "tiphys_log_size_bytes"), *variables, address()):
        board.with_variable(variable)
    for name, panels in rows.items():
        board.with_row(Row(name))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, each in enumerate(built.panels or (), 1):
        each.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"


def dashboards() -> dict[Path, str]:
    namespace = _choice("namespace", f"argo_workflows_total_count{{{JOB}}}").multi(True).include_all(True)
    namespace.all_value(".*").current(model.VariableOption(text="All", value="$__all"))
    return {
        FOLDER / "outcomes.json": _json(
            "tiphys-outcomes", "Tiphys: workflow outcomes", "now-24h", outcomes(), namespace
        ),
        FOLDER / "health.json": _json("tiphys-health", "Tiphys: controller health", "now-3h", health()),
        FOLDER / "replicas.json": _json("tiphys-replicas", "Tiphys: replicas", "now-3h", replicas()),
    }


if __name__ == "__main__":
    for file, text in dashboards().items():
        file.write_text(text)
