PRAGMA journal_mode=wal;
PRAGMA application_id=1414090824;
PRAGMA user_version=3;
BEGIN TRANSACTION;
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams (id),
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    format INTEGER NOT NULL,
    body TEXT NOT NULL,
    hash BLOB NOT NULL,
    UNIQUE (stream, seq)
) STRICT;
INSERT INTO "events" VALUES(1,1,1,1772366430000,'CronOpened',1,'{"uid":"u","namespace":"default","name":"job","definition":{"spec":{"schedules":["* * * * *"],"concurrencyPolicy":"Forbid","startingDeadlineSeconds":40,"successfulJobsHistoryLimit":0,"workflowSpec":{"entrypoint":"main","templates":[{"name":"main","container":{"image":"busybox"}}]}}},"standing":{"anchor":1772366430000,"cursor":1772366430000,"tally":{}}}',X'A2365051365E3449EAF1074BEA5948CB7D9F1D470E227E9E6C752E09A314395B');
INSERT INTO "events" VALUES(2,1,2,1772366460000,'CronTimeCame',1,'{"time":1772366460000}',X'B78A92DC2A721E4BEF288CEDA5064A1B07025E9D03C43C250978A90E9CE90135');
INSERT INTO "events" VALUES(3,1,3,1772366460000,'CronRunRequested',1,'{"request":{"name":"job-1772366460","time":1772366460000},"cause":2,"rule":"cron.run"}',X'F649B96B8504315D0AE48E91AC9C6C0BF2745B3B4558DA1021D5A2BC5E47ED1B');
INSERT INTO "events" VALUES(4,1,4,1772366460000,'CronRunSeen',1,'{"name":"job-1772366460","uid":"uid-job-1772366460"}',X'2AEAFF19A9FDA091038CCE8D7C17DC8D965AE0CD281E207C1952A77B21DE484B');
INSERT INTO "events" VALUES(5,1,5,1772366520000,'CronTimeCame',1,'{"time":1772366520000}',X'51EA064646099EF6E2421D5E02B8EE58004A60D50E8C0DFCFA6BBA89B8C1EAB1');
INSERT INTO "events" VALUES(6,1,6,1772366520000,'CronTimeSkipped',1,'{"time":1772366520000,"reason":"concurrencyPolicy is Forbid, and job-1772366460 is active","held":true,"cause":5,"rule":"cron.forbid"}',X'4DC5156D1361515A29753F0CBBB6E7EF5E5A3FAB6C784D7B31BBA2BE6A2BD9C2');
INSERT INTO "events" VALUES(7,1,7,1772366550000,'CronRunSeen',1,'{"name":"job-1772366460","uid":"uid-job-1772366460","outcome":"Succeeded","finished":1772366550000}',X'B8E19D3278B065765A21315CF2AAEB5AE0DE254A18BC7E97B8189436E41A2383');
INSERT INTO "events" VALUES(8,1,8,1772366550000,'CronRunRequested',1,'{"request":{"name":"job-1772366520","time":1772366520000},"cause":7,"rule":"cron.run"}',X'B5BF6DB3E57D263896F3D75D918EDA2E868EAB3A107E517F6EDCA218CCE9E4ED');
INSERT INTO "events" VALUES(9,1,9,1772366550000,'CronRunPruned',1,'{"name":"job-1772366460","cause":7,"rule":"cron.history"}',X'DFA3D391E26A50426149EF9748801FF1E7F1BDA3C785128F9BE87B4553BDF455');
INSERT INTO "events" VALUES(10,1,10,1772366550000,'CronRunSeen',1,'{"name":"job-1772366520","uid":"uid-job-1772366520"}',X'077F3C17309705C920E083CB87DAF0D2A23B58B077AF760C5BE52C41FAB21217');
INSERT INTO "events" VALUES(11,1,11,1772366550000,'CronRunGone',1,'{"name":"job-1772366460"}',X'DBE1BC793BCDFC804490565DBEDE7F800AD861D88E1A4D65A5DCCB62AF0CC359');
INSERT INTO "events" VALUES(12,1,12,1772366550000,'CronEdited',1,'{"definition":{"spec":{"schedules":["* * * * *"],"when":"{{= cronworkflow.failed < 1 }}","concurrencyPolicy":"Replace","startingDeadlineSeconds":40,"successfulJobsHistoryLimit":0,"workflowSpec":{"entrypoint":"main","templates":[{"name":"main","container":{"image":"busybox"}}]}}}}',X'69C9ED8BF1F125C2327CE9078A6F51E59DCD6A0855AE6C369750027B517D2C6B');
INSERT INTO "events" VALUES(13,1,13,1772366580000,'CronTimeCame',1,'{"time":1772366580000}',X'8D8C198174A209D20ADF5461A597FAFA9A3FEC6A9800A9CDA90A769D52919BE5');
INSERT INTO "events" VALUES(14,1,14,1772366580000,'ConditionEvaluated',1,'{"node":"","subject":"when","source":"{{= cronworkflow.failed < 1 }}","resolved":"true","inputs":{"cronworkflow.failed":0},"result":true,"cause":13,"rule":"cron.when"}',X'177AD5B6FDF5B1971197D3760DBC7861BAD0FE6AD9920DD5165288D58F9AD9C1');
INSERT INTO "events" VALUES(15,1,15,1772366580000,'CronRunRequested',1,'{"request":{"name":"job-1772366580","time":1772366580000,"replaces":["job-1772366520"]},"cause":13,"rule":"cron.replace"}',X'82ACB9A291C8B3FFC65690E684D89CDA409DF0092FD9514CC88EF69657D0675E');
INSERT INTO "events" VALUES(16,1,16,1772366580000,'CronRunSeen',1,'{"name":"job-1772366580","uid":"uid-job-1772366580"}',X'98424B44A7BD59C7503AAA9CF8FBDFDB61CD7A73012266A486EA1876F38C2C8A');
INSERT INTO "events" VALUES(17,1,17,1772366640000,'CronTimeCame',1,'{"time":1772366640000}',X'664FD34CE08E316288915CBADD16A7BFD678A87C8663461E94701472F009178C');
INSERT INTO "events" VALUES(18,1,18,1772366640000,'ConditionEvaluated',1,'{"node":"","subject":"when","source":"{{= cronworkflow.failed < 1 }}","resolved":"true","inputs":{"cronworkflow.failed":0},"result":true,"cause":17,"rule":"cron.when"}',X'448923914BC98997B5566BA2009D8E21BAC888131D4FD1E030661726D9C9540E');
INSERT INTO "events" VALUES(19,1,19,1772366640000,'CronRunRequested',1,'{"request":{"name":"job-1772366640","time":1772366640000,"replaces":["job-1772366520","job-1772366580"]},"cause":17,"rule":"cron.replace"}',X'3383EE805C86E991CDCA23DF525E2D88459D66F588687A0907BE6CFA81A7B71C');
INSERT INTO "events" VALUES(20,1,20,1772366640000,'CronRunRefused',1,'{"name":"job-1772366640","message":"Failed to submit Workflow: exceeded quota"}',X'6403C1F4C6FD3995456028375AAF7B2C8FA04F807E1D3B5A7743B958083D950B');
INSERT INTO "events" VALUES(21,1,21,1772366700000,'CronTimeCame',1,'{"time":1772366700000}',X'5E754FC67776F11E64CDF49898FAD893F9A6A4CC9FDE1FAC25BA30EA8C641091');
INSERT INTO "events" VALUES(22,1,22,1772366700000,'ConditionEvaluated',1,'{"node":"","subject":"when","source":"{{= cronworkflow.failed < 1 }}","resolved":"false","inputs":{"cronworkflow.failed":1},"result":false,"cause":21,"rule":"cron.when"}',X'D8E7AA9226F43FB3F7DEA7A5CF5613AB3027BE4395D45442ADC2BD074706694B');
INSERT INTO "events" VALUES(23,1,23,1772366700000,'CronTimeSkipped',1,'{"time":1772366700000,"reason":"when ''false'' evaluated false","cause":21,"rule":"cron.when.false"}',X'F7988E1145D38E57B593BB7576A9CE14F28C79ED003CA21475C5C7CA2A1CBC73');
INSERT INTO "events" VALUES(24,1,24,1772453145000,'CronEdited',1,'{"definition":{"spec":{"schedules":["* * * * *"],"when":"{{= cronworkflow.failed < 1 }}","concurrencyPolicy":"Replace","startingDeadlineSeconds":40,"successfulJobsHistoryLimit":0,"stopStrategy":{"expression":"cronworkflow.failed >= 2"},"workflowSpec":{"entrypoint":"main","templates":[{"name":"main","container":{"image":"busybox"}}]}}}}',X'35F7482AE29868EF22D5965A6184368F9F1D9DA617E2F909DC3540532F72A2BD');
INSERT INTO "events" VALUES(25,2,1,1772453145001,'CronOpened',1,'{"uid":"u","namespace":"default","name":"job","definition":{"spec":{"schedules":["* * * * *"],"when":"{{= cronworkflow.failed < 1 }}","concurrencyPolicy":"Replace","startingDeadlineSeconds":40,"successfulJobsHistoryLimit":0,"stopStrategy":{"expression":"cronworkflow.failed >= 2"},"workflowSpec":{"entrypoint":"main","templates":[{"name":"main","container":{"image":"busybox"}}]}}},"standing":{"anchor":1772366430000,"cursor":1772366700000,"tally":{"last_scheduled":1772366580000,"succeeded":1,"failed":1},"runs":{"job-1772366520":{"uid":"uid-job-1772366520"},"job-1772366580":{"uid":"uid-job-1772366580"}},"conditions":{"SubmissionError":"Failed to submit Workflow: exceeded quota"}},"continues":"u.1772366430000"}',X'D91EB1B1D3AB1F08148019C8B9E7D4AF54979B2D47A7364F3D358651A21DC3F8');
INSERT INTO "events" VALUES(26,1,25,1772453145000,'CronClosed',1,'{"continued":"u.1772453145001"}',X'472FE650FBB953E761FD0E717DD29F600272FBF32661E46D3A002CB68A1EFF9B');
INSERT INTO "events" VALUES(27,2,2,1772453145001,'CronTimeCame',1,'{"time":1772453100000,"missed":true,"first":1772366760000}',X'3C197A2B20A2C6254BB45F8914FC9B5C3CB80D9A0AAA463AF98B24433B77C061');
INSERT INTO "events" VALUES(28,2,3,1772453145001,'CronTimeSkipped',1,'{"time":1772366760000,"reason":"the controller was down or held up, and only the latest missed time can run","until":1772453100000,"cause":2,"rule":"cron.superseded"}',X'7E86EFAEFED261DA88C3C94257D2801F2AEE372A07965CC01CA56FBC6839E35C');
INSERT INTO "events" VALUES(29,2,4,1772453145001,'CronTimeSkipped',1,'{"time":1772453100000,"reason":"the controller came to it 45 s late, and startingDeadlineSeconds is 40","cause":2,"rule":"cron.missed"}',X'EED1906A68DBB591B0876E073C4BB8B5950B4E0E8068374EC49FCF1A95A90178');
INSERT INTO "events" VALUES(30,2,5,1772453145001,'CronRunSeen',1,'{"name":"job-1772366520","uid":"uid-job-1772366520","outcome":"Failed","finished":1772453145000}',X'27E308D12A22CF56D08A1F94ABC266DE08802D82E37BDC074537DCC7E536CB20');
INSERT INTO "events" VALUES(31,2,6,1772453145001,'ConditionEvaluated',1,'{"node":"","subject":"stopStrategy","source":"cronworkflow.failed >= 2","inputs":{"cronworkflow.failed":2},"result":true,"cause":5,"rule":"cron.stop"}',X'4B1B3B3D676DB387D8DC39540249651DB0B010955AD16C22EEEEC538C3C4DFAE');
INSERT INTO "events" VALUES(32,2,7,1772453145001,'CronStopped',1,'{"cause":5,"rule":"cron.stop"}',X'1182C1C0944B1679EC8A3913D08BA75E2B850CEE2EC6B9D23BAD6ED6EAA04862');
INSERT INTO "events" VALUES(33,2,8,1772453145001,'CronStatusEdited',1,'{"tally":{"last_scheduled":1772366580000,"succeeded":5,"failed":2,"stopped":true}}',X'FB6AED19F8AEA8926AD3358BE53A70D7BE516F5DFF87E66EE7FE0866CA103741');
INSERT INTO "events" VALUES(34,2,9,1772453145001,'CronClosed',1,'{}',X'863FC09AEB02FC4759D62E7F4D59F67BB2E39BBA22E81B0C5FD11FB4A3F1BE83');
CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    origin TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    head BLOB NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO "ledger" VALUES(1,'closed','u.1772366430000','cron','default','job',25,X'472FE650FBB953E761FD0E717DD29F600272FBF32661E46D3A002CB68A1EFF9B',X'D885C43F99D902C6A73F88D8A034566514A46D53BBD3C4410E365093332953C7');
INSERT INTO "ledger" VALUES(2,'closed','u.1772453145001','cron','default','job',9,X'863FC09AEB02FC4759D62E7F4D59F67BB2E39BBA22E81B0C5FD11FB4A3F1BE83',X'9BBEB8B8BE2D11D767AC924AEBF271834D169F27D5EABF2FE2B6AA61BD367373');
CREATE TABLE ledger_head (
    position INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO "ledger_head" VALUES(2,X'9BBEB8B8BE2D11D767AC924AEBF271834D169F27D5EABF2FE2B6AA61BD367373');
CREATE TABLE removals (
    position INTEGER PRIMARY KEY,
    time INTEGER NOT NULL
) STRICT;
CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    head BLOB NOT NULL,
    closed INTEGER NOT NULL,
    summary TEXT NOT NULL
, closed_at INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "streams" VALUES(1,'u.1772366430000','cron','default','job',25,X'472FE650FBB953E761FD0E717DD29F600272FBF32661E46D3A002CB68A1EFF9B',1,'{"phase":"Succeeded","message":"* * * * *; SubmissionError; 1 succeeded, 1 failed","started":1772366430000,"finished":1772453145000,"nodes":0}',1798269171000);
INSERT INTO "streams" VALUES(2,'u.1772453145001','cron','default','job',9,X'863FC09AEB02FC4759D62E7F4D59F67BB2E39BBA22E81B0C5FD11FB4A3F1BE83',1,'{"phase":"Succeeded","message":"* * * * *; stopped; SubmissionError; 5 succeeded, 2 failed","started":1772453145001,"finished":1772453145001,"nodes":0}',1798269171000);
CREATE INDEX streams_by_name ON streams (name);
CREATE INDEX open_streams ON streams (origin) WHERE NOT closed;
CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON events
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
CREATE TRIGGER events_are_never_replaced BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE id = NEW.id)
    OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND seq = NEW.seq)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
CREATE TRIGGER ledger_is_never_updated BEFORE UPDATE ON ledger
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
CREATE TRIGGER ledger_is_never_deleted BEFORE DELETE ON ledger
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
CREATE TRIGGER ledger_is_never_replaced BEFORE INSERT ON ledger
WHEN EXISTS (SELECT 1 FROM ledger WHERE position = NEW.position)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
CREATE INDEX closed_streams ON streams (closed_at) WHERE closed;
CREATE TRIGGER a_close_is_dated AFTER INSERT ON ledger WHEN NEW.kind = 'closed'
BEGIN
    UPDATE streams SET closed_at = strftime('%s') * 1000 WHERE key = NEW.key;
END;
CREATE TRIGGER a_removal_takes_its_stream AFTER INSERT ON ledger WHEN NEW.kind = 'removed'
BEGIN
    SELECT RAISE(ABORT, 'only a whole, closed stream can be removed')
    WHERE NOT EXISTS (SELECT 1 FROM streams WHERE key = NEW.key AND closed AND version = NEW.version AND head = NEW.head);
    DELETE FROM events WHERE stream = (SELECT id FROM streams WHERE key = NEW.key);
    DELETE FROM streams WHERE key = NEW.key;
    INSERT INTO removals VALUES (NEW.position, strftime('%s') * 1000);
END;
CREATE TRIGGER events_are_never_deleted BEFORE DELETE ON events
WHEN OLD.stream IS NOT (
    SELECT id FROM streams JOIN ledger USING (key, head)
    WHERE position = (SELECT max(position) FROM ledger) AND kind = 'removed' AND closed
)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
COMMIT;
