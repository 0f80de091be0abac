BEGIN TRANSACTION;
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL,
    rule TEXT NOT NULL, subject TEXT NOT NULL, text TEXT NOT NULL, detail TEXT NOT NULL,
    lookup TEXT NOT NULL);
INSERT INTO "events" VALUES(1,1798880401.0,'found','stage-in-failed','1.head','stage-in failed 0 s ago: head:/data/in.dat could not be copied to node03','{"evidence":{"state":"W","substate":37,"stagein_files":["head:/data/in.dat"],"nodes":["node03"],"changed_at":"2027-01-02T09:00:01Z"}}','1');
INSERT INTO "events" VALUES(2,1798880401.0,'wait','stage-in-failed','1.head','it must last 5 min; due in 5 min','{"decision":"wait","commands":[["qhold","-h","o","1.head"],["qalter","-W","comment=torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again","1.head"]]}','1');
INSERT INTO "events" VALUES(3,1798880461.0,'found','node-down','node03','down: it no longer reports: it is off, cut off, or its pbs_mom has stopped','{"evidence":{"state":"down","silent":true,"silent_since":"2027-01-02T09:00:01Z","note":"","jobs":[]}}','node03');
INSERT INTO "events" VALUES(4,1798880461.0,'found','rm-failure','2.head','held by the scheduler (defer) after a failed start: RMFailure: cannot start job - RM failure, rc: 15043, msg: ''Execution server rejected request MSG=connection to mom timed out''','{"evidence":{"scheduler_holds":["defer"],"hold_cause":"rm-failure","hold_reason":"RMFailure: cannot start job - RM failure, rc: 15043, msg: ''Execution server rejected request MSG=connection to mom timed out''","start_count":1,"awaited_nodes":["node03"],"tied_to":[]}}','2');
INSERT INTO "events" VALUES(5,1798880461.0,'wait','node-down','node03','it must last 10 min; due in 9 min','{"decision":"wait","commands":[]}','node03');
INSERT INTO "events" VALUES(6,1798880461.0,'wait','rm-failure','2.head','it needs node03, still down or drained','{"decision":"wait","commands":[]}','2');
INSERT INTO "events" VALUES(7,1798880701.0,'decided','stage-in-failed','1.head','hold: stage-in failed 5 min ago: head:/data/in.dat could not be copied to node03','{"evidence":{"state":"W","substate":37,"stagein_files":["head:/data/in.dat"],"nodes":["node03"],"changed_at":"2027-01-02T09:00:01Z"},"vouched":false}','1');
INSERT INTO "events" VALUES(8,1798880701.0,'intent','stage-in-failed','1.head','qhold -h o 1.head','{"action":"hold","before":{"id":"1.head","state":"W","substate":37,"name":"STDIN","owner":"alice","queue":"batch","ctime":1798880400,"mtime":1798880401,"execution_time":1798882201,"exec_host":"node03/0","rerunnable":true,"stagein":"in.dat@head:/data/in.dat","resources":[["nodect","1"],["nodes","1"],["walltime","01:00:00"]],"neednodes":"1"}}','1');
INSERT INTO "events" VALUES(9,1798880701.0,'command','stage-in-failed','1.head','exited 0','{"status":0}','1');
INSERT INTO "events" VALUES(10,1798880701.0,'result','stage-in-failed','1.head','qhold -h o took effect','{"action":"hold","outcome":"worked","step":"hold","after":{"id":"1.head","state":"H","substate":20,"name":"STDIN","owner":"alice","queue":"batch","holds":"o","ctime":1798880400,"mtime":1798880701,"execution_time":1798882201,"exec_host":"node03/0","rerunnable":true,"stagein":"in.dat@head:/data/in.dat","resources":[["nodect","1"],["nodes","1"],["walltime","01:00:00"]],"neednodes":"1"}}','1');
INSERT INTO "events" VALUES(11,1798880701.0,'intent','stage-in-failed','1.head','qalter -W ''comment=torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again'' 1.head','{"action":"hold","before":{"id":"1.head","state":"H","substate":20,"name":"STDIN","owner":"alice","queue":"batch","holds":"o","ctime":1798880400,"mtime":1798880701,"execution_time":1798882201,"exec_host":"node03/0","rerunnable":true,"stagein":"in.dat@head:/data/in.dat","resources":[["nodect","1"],["nodes","1"],["walltime","01:00:00"]],"neednodes":"1"}}','1');
INSERT INTO "events" VALUES(12,1798880701.0,'command','stage-in-failed','1.head','exited 0','{"status":0}','1');
INSERT INTO "events" VALUES(13,1798880701.0,'result','stage-in-failed','1.head','qalter -W ''comment=torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again'' took effect','{"action":"hold","outcome":"worked","step":"mark","after":{"id":"1.head","state":"H","substate":20,"name":"STDIN","owner":"alice","queue":"batch","holds":"o","comment":"torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again","ctime":1798880400,"mtime":1798880701,"execution_time":1798882201,"exec_host":"node03/0","rerunnable":true,"stagein":"in.dat@head:/data/in.dat","resources":[["nodect","1"],["nodes","1"],["walltime","01:00:00"]],"neednodes":"1"}}','1');
INSERT INTO "events" VALUES(14,1798880761.0,'wait','stage-in-failed','1.head','held by torquewatch; released in 29 min','{"decision":"wait","commands":[]}','1');
CREATE TABLE memory (
    kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (kind, key)
) WITHOUT ROWID;
INSERT INTO "memory" VALUES('cases','1.head','{"job":"1.head","ctime":1798880400,"rule":"stage-in-failed","owner":"alice","summary":"stage-in of head:/data/in.dat failed","stuck_since":1798880401.0,"phase":"held","attempts":1,"rounds":1,"acted_at":1798880701.0,"action":"hold","todo":[],"comment":"torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again","retries_stage_in":true,"intent":null,"hold":{"kind":"o","comment":"torquewatch (stage-in-failed): stage-in of head:/data/in.dat failed. Held for 30 min before it is tried again","mtime":1798880701},"lift_at":1798882501.0,"failed_lifts":0,"vouched":false,"without_effect":[],"commented":[],"note":""}');
INSERT INTO "memory" VALUES('controls','user bob','{"kind":"user","target":"bob","who":"root","why":"a test","until":1798884001.0}');
INSERT INTO "memory" VALUES('last_poll','','{"at":1798880821.0,"next_by":1798881011.0,"by_daemon":true,"allow":["comment","hold","release","alter","requeue","delete","purge"],"summary":"2 jobs, 3 nodes: 3 findings (3 waiting)","unknown":[],"for_a_person":[]}');
INSERT INTO "memory" VALUES('marks','last start','1798880411.0');
INSERT INTO "memory" VALUES('marks','rectime node03','1798880401');
INSERT INTO "memory" VALUES('marks','scheduler read','1798880821.0');
INSERT INTO "memory" VALUES('marks','silent node03','1798880461.0');
INSERT INTO "memory" VALUES('sightings','node-down node03','{"rule":"node-down","subject":"node03","ctime":null,"since":1798880461.0,"cause_remains":false,"cause_gone_at":0,"verdict":"wait"}');
INSERT INTO "memory" VALUES('sightings','rm-failure 2.head','{"rule":"rm-failure","subject":"2.head","ctime":1798880401,"since":1798880461.0,"cause_remains":true,"cause_gone_at":1798880821.0,"verdict":"wait"}');
INSERT INTO "memory" VALUES('sightings','stage-in-failed 1.head','{"rule":"stage-in-failed","subject":"1.head","ctime":1798880400,"since":1798880401.0,"cause_remains":false,"cause_gone_at":0.0,"verdict":"wait"}');
INSERT INTO "memory" VALUES('timeline','','{"steady":1798880821.0,"offset":0.0,"monotonic":1421.0,"boot_id":"simulated","stepped_at":0.0}');
INSERT INTO "memory" VALUES('trails','2','{"ctime":1798880401,"holds":["batch"],"stamp":"1 Sat Jan  2 09:01:21","start_count":1,"free_at":1798880521.0,"deferred_before":true,"set_by_scheduler":true,"saw_rm_failure":true,"lacked_nodes":true}');
CREATE TABLE spent (at REAL NOT NULL, word TEXT NOT NULL, owner TEXT NOT NULL);
INSERT INTO "spent" VALUES(1798880701.0,'hold','alice');
INSERT INTO "spent" VALUES(1798880701.0,'comment','alice');
CREATE INDEX events_by_subject ON events (lookup, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',14);
COMMIT;
PRAGMA user_version = 1;
