"""The ConfigMap's `persistence` and `synchronization`, with Argo's names and defaults."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tiphys.controller.durations import UNITS, ttl_nanoseconds

_Count = Annotated[int, Meta(ge=0)]
_Table = Annotated[str, Meta(pattern=r"^([A-Za-z_][A-Za-z0-9_$]{0,59})?$")]
_Name = Annotated[str, Meta(max_length=64)]

# The options of Go's MySQL driver that tune only the driver. Any other but `tls` and `loc` is a server variable.
_DRIVER_OPTIONS = (
    *("allowCleartextPasswords", "allowFallbackToPlaintext", "allowNativePasswords", "charset", "checkConnLiveness"),
    *("clientFoundRows", "collation", "columnsWithAlias", "compress", "connectionAttributes", "interpolateParams"),
    *("maxAllowedPacket", "multiStatements", "parseTime", "readTimeout", "rejectReadOnly", "timeTruncate", "timeout"),
    "writeTimeout",
)
_TLS_OPTIONS = ("false", "true", "skip-verify", "preferred")


def _seconds(name: str, text: str) -> int:
    try:
        seconds = ttl_nanoseconds(text) // UNITS["s"]
    except ValueError as error:
        raise ValueError(f"{name} {text[:100]!r} is not a duration") from error
    if seconds < 0:
        raise ValueError(f"{name} is negative")
    return seconds


class _Part(Struct, frozen=True, rename="camel"):
    pass


class SecretKey(_Part, frozen=True):
    name: str = ""
    key: str = ""
    optional: bool = False


class _Server(_Part, frozen=True):
    host: str = ""
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    database: str = ""
    table_name: _Table = ""
    user_name_secret: SecretKey = SecretKey()
    password_secret: SecretKey = SecretKey()


class _Token(_Part, frozen=True):
    enabled: bool = False
    region: str = ""
    scope: str = ""


class PostgreSql(_Server, frozen=True):
    ssl: bool = False
    ssl_mode: Literal["", "disable", "allow", "prefer", "require", "verify-ca", "verify-full"] = ""
    azure_token: _Token = _Token()
    aws_rds_token: _Token = field(default=_Token(), name="awsRDSToken")


class MySql(_Server, frozen=True):
    options: dict[str, str] = {}

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in self.options.items() if name not in (*_DRIVER_OPTIONS, "tls", "loc")}


class _Pool(_Part, frozen=True):
    max_idle_conns: _Count = 0
    max_open_conns: _Count = 0
    conn_max_lifetime: str = ""

    def __post_init__(self) -> None:
        _seconds("connMaxLifetime", self.conn_max_lifetime)

    @property
    def lifetime_seconds(self) -> int:
        return _seconds("connMaxLifetime", self.conn_max_lifetime)


class DatabaseSettings(_Part, frozen=True):
    """What both keys say about their database."""

    postgresql: PostgreSql | None = None
    mysql: MySql | None = None
    connection_pool: _Pool = _Pool()
    reconnection_config: dict[str, float] = {}
    connection_timeout_seconds: _Count = 0
    skip_migration: bool = False

    @property
    def server(self) -> PostgreSql | MySql | None:
        return self.postgresql or self.mysql

    @property
    def secrets(self) -> list[str]:
        """The names of those that the controller has to read."""
        keys = (self.server.user_name_secret, self.server.password_secret) if self.server else ()
        return sorted({key.name for key in keys} - {""})

    @property
    def refusal(self) -> str:
        """The setting that Tiphys does not support, if there is one."""
        if self.postgresql:
            return "postgresql.azureToken" if self.postgresql.azure_token.enabled else ""
        options = self.mysql.options if self.mysql else {}
        if options.get("tls", "false") not in _TLS_OPTIONS:
            return "mysql.options.tls"
        if options.get("loc", "UTC") != "UTC":
            return "mysql.options.loc"
        variables = self.mysql.variables if self.mysql else {}
        return next((f"mysql.options.{name}" for name in variables if not re.fullmatch("[a-z0-9_]+", name)), "")


class _Requirement(_Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"the operator {self.operator} takes {'no' if self.values else 'one or more'} values")


class _Selector(_Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Requirement, ...] = ()


class Persistence(DatabaseSettings, frozen=True):
    archive: bool = False
    archive_label_selector: _Selector = _Selector({})
    archive_ttl: str = field(default="", name="archiveTTL")
    node_status_off_load: bool = False
    cluster_name: _Name = ""

    def __post_init__(self) -> None:
        _seconds("archiveTTL", self.archive_ttl)
        if self.server and not self.server.table_name:
            raise ValueError("its database needs a tableName, which is usually argo_workflows")

    @property
    def archive_ttl_seconds(self) -> int:
        return _seconds("archiveTTL", self.archive_ttl)


class Synchronization(DatabaseSettings, frozen=True):
    enable_api: bool = field(default=False, name="enableAPI")
    controller_name: _Name = ""
    limit_table_name: _Table = ""
    state_table_name: _Table = ""
    controller_table_name: _Table = ""
    lock_table_name: _Table = ""
    poll_seconds: Annotated[int, Meta(gt=0)] = 10
    heartbeat_seconds: Annotated[int, Meta(gt=0)] = 60
    inactive_controller_seconds: Annotated[int, Meta(gt=0, le=10**9)] = 600
    semaphore_limit_cache_seconds: int = 0
