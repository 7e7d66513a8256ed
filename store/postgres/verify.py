"""Computing every chain again inside the server, which needs no memory here and sees what is not yet committed."""

from tiphys.store.postgres.connection import Connection

_EVENTS = r"""
    SELECT format('event %s of %s/%s is altered or missing', place, namespace, name) FROM streams, LATERAL (
        SELECT events.*, row_number() OVER in_order AS place, lag(hash) OVER in_order AS previous
        FROM events WHERE stream = id WINDOW in_order AS (ORDER BY seq)
    ) AS linked
    WHERE seq <> place OR hash <> sha256(
        coalesce(previous, sha256(convert_to(concat_ws(E'\n', key, namespace, name), 'UTF8')))
        || convert_to(concat_ws(E'\n', seq, time, kind, format, body), 'UTF8')
    )
"""
_ENDS = """
    SELECT format('%s/%s does not end where its index says', namespace, name) FROM streams
    WHERE version > 0
        AND head IS DISTINCT FROM (SELECT hash FROM events WHERE stream = id ORDER BY seq DESC LIMIT 1)
"""
_LEDGER = r"""
    SELECT format('entry %s of the ledger is altered or missing', place) FROM (
        SELECT *, row_number() OVER in_order AS place, lag(hash) OVER in_order AS previous
        FROM ledger WINDOW in_order AS (ORDER BY position)
    ) AS linked
    WHERE position <> place OR hash <> sha256(
        coalesce(previous, decode(repeat('00', 32), 'hex')) || convert_to(concat_ws(
            E'\n', position, kind, key, origin, namespace, name, version || ':' || encode(head, 'hex')
        ), 'UTF8')
    )
"""
_LEDGER_END = """
    SELECT 'the ledger does not end at its head' FROM ledger_head
    WHERE hash <> coalesce((SELECT hash FROM ledger ORDER BY position DESC LIMIT 1), decode(repeat('00', 32), 'hex'))
"""
_SEALS = """
    SELECT format('%s/%s is not as the ledger says that it was closed', last.namespace, last.name)
    FROM (SELECT DISTINCT ON (key) * FROM ledger ORDER BY key, position DESC) AS last
    WHERE kind = 'closed' AND version > 0 AND NOT EXISTS (
        SELECT FROM streams JOIN events ON stream = id WHERE key = last.key AND seq = last.version AND hash = last.head
    )
"""


async def first_damage(connection: Connection, seconds: float) -> str:
    for query in _EVENTS, _ENDS, _LEDGER, _LEDGER_END, _SEALS:
        if damage := await connection.fetchval(query, timeout=seconds):
            return str(damage)
    return ""
