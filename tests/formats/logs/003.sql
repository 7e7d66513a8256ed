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
INSERT INTO "events" VALUES(1,1,1,1700000000000,'WorkflowAdmitted',1,'{"uid":"uid-of-wide","namespace":"ns","name":"wide","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","steps":[[{"name":"a","template":"guarded"},{"name":"b","template":"guarded"},{"name":"c","template":"guarded"}]]},{"name":"guarded","synchronization":{"semaphores":[{"configMapKeyRef":{"name":"limits","key":"k"}}]},"metrics":{"prometheus":[{"name":"runs","help":"Runs","labels":[{"key":"customer","value":"{{workflow.parameters.customer}}"}],"counter":{"value":"1"}},{"name":"age","help":"Age","gauge":{"realtime":true,"value":"{{duration}}"}},{"name":"broken","help":"Not a number","gauge":{"value":"{{workflow.parameters.customer}}"}}]},"container":{"image":"i"}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}],"arguments":{"parameters":[{"name":"customer","value":"acme"}]},"workflowMetadata":{"labels":{"customer":"acme"}}},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":"","limits_workflows":false},"controls":{}}',X'B10F412BF67A70B924AFA8CAA89AA927BDF80AD9A40DDEDD8C0D68E8CCAA7459');
INSERT INTO "events" VALUES(2,1,2,1700000000000,'WorkflowLabelled',1,'{"labels":{"customer":"acme"},"cause":1,"rule":"workflow.metadata"}',X'87DF6217A468F1644D9C80BF9F39D0A6ADBB0D37A9747B2568E0869BFAB1E0B4');
INSERT INTO "events" VALUES(3,1,3,1700000000000,'WorkflowStarted',1,'{"cause":1,"rule":"workflow.admitted"}',X'2DF09E439741A3D402AB0FB8ADBB101456BE6FF211DFA680E06AD6E1564F5698');
INSERT INTO "events" VALUES(4,1,4,1700000000000,'NodeStarted',1,'{"node":"wide","id":"wide","type":"Steps","phase":"Running","place":{},"display_name":"wide","template":"main","cause":3,"rule":"call"}',X'CFF60DF860A21B7FED149FBC27FA64B22DA3958458DDE619B97E5E011C4E85D6');
INSERT INTO "events" VALUES(5,1,5,1700000000000,'NodeStarted',1,'{"node":"wide[0]","id":"wide-2251164636","type":"StepGroup","phase":"Running","place":{"parent":"wide","boundary":"wide","after":["wide"],"index":0},"display_name":"[0]","cause":4,"rule":"steps.next-group"}',X'84B59A5E72B09DC09C9FACD23F3BCA9364165593D30587D46380AA6899699225');
INSERT INTO "events" VALUES(6,1,6,1700000000000,'NodeStarted',1,'{"node":"wide[0].a","id":"wide-2675418293","type":"Pod","phase":"Pending","place":{"parent":"wide[0]","boundary":"wide","after":["wide[0]"],"step":"a"},"display_name":"a","template":"guarded","cause":5,"rule":"call"}',X'C871FA631A02BEAE7A6FEB64689DBD2F587C9E484A474A1C229E7F4DACB2823D');
INSERT INTO "events" VALUES(7,1,7,1700000000000,'MetricEmitted',1,'{"node":"wide[0].a","name":"age","help":"Age","kind":"gauge","since":1700000000000,"cause":6,"rule":"metrics.emit"}',X'827DE7C2A32C95116FB51DFF652E1E70844EE23E356A1E82130C724E527A2268');
INSERT INTO "events" VALUES(8,1,8,1700000000000,'LocksRequested',1,'{"node":"wide[0].a","locks":[{"kind":"ConfigMap","namespace":"ns","name":"limits","key":"k"}],"cause":6,"rule":"locks.request"}',X'8433AB7F152684CF15417642109E671470AAFAA365612E44B608E9BFA277956D');
INSERT INTO "events" VALUES(9,1,9,1700000000000,'NodeStarted',1,'{"node":"wide[0].b","id":"wide-2625085436","type":"Pod","phase":"Pending","place":{"parent":"wide[0]","boundary":"wide","after":["wide[0]"],"step":"b"},"display_name":"b","template":"guarded","cause":5,"rule":"call"}',X'6FE260A2690E59851A6D117F042BB38165BFB9DEF600FA475F54DE79EE229E84');
INSERT INTO "events" VALUES(10,1,10,1700000000000,'MetricEmitted',1,'{"node":"wide[0].b","name":"age","help":"Age","kind":"gauge","since":1700000000000,"cause":9,"rule":"metrics.emit"}',X'9EA279EED8B9A38A40012BF223C4C1C9ED18D345247C0BDE651C5F632C5E8952');
INSERT INTO "events" VALUES(11,1,11,1700000000000,'LocksRequested',1,'{"node":"wide[0].b","locks":[{"kind":"ConfigMap","namespace":"ns","name":"limits","key":"k"}],"cause":9,"rule":"locks.request"}',X'60989BFA17334C4E6A4011D07FAC33A2BCDF7D0D087AAC60BF281EAF635B1E1A');
INSERT INTO "events" VALUES(12,1,12,1700000000000,'NodeStarted',1,'{"node":"wide[0].c","id":"wide-2641863055","type":"Pod","phase":"Pending","place":{"parent":"wide[0]","boundary":"wide","after":["wide[0]"],"step":"c"},"display_name":"c","template":"guarded","cause":5,"rule":"call"}',X'9E53811DEB24C5093C3623EE2B2A58F09A7981B81CE4CF51BE0D697AFAEE71B4');
INSERT INTO "events" VALUES(13,1,13,1700000000000,'MetricEmitted',1,'{"node":"wide[0].c","name":"age","help":"Age","kind":"gauge","since":1700000000000,"cause":12,"rule":"metrics.emit"}',X'6EA44643D25EDF9BD9AE4B67846044639BCC49692D23AC2DB0135A1DCC5927AA');
INSERT INTO "events" VALUES(14,1,14,1700000000000,'LocksRequested',1,'{"node":"wide[0].c","locks":[{"kind":"ConfigMap","namespace":"ns","name":"limits","key":"k"}],"cause":12,"rule":"locks.request"}',X'E473C3F52EAC5823FF169B4F41E107EAE31953B38D3EA8BD28C2CC8450DEB5EC');
INSERT INTO "events" VALUES(15,1,15,1700000000000,'LocksGranted',1,'{"node":"wide[0].a","request":8}',X'6B4895739686B96ABDE18D1D2004662114FF0A64540127183F64058C5AED57A1');
INSERT INTO "events" VALUES(16,1,16,1700000000000,'NodeLetIn',1,'{"node":"wide[0].a","cause":15,"rule":"locks.granted"}',X'BEBFCE33CF01CB0DC4FF70988C805AFA3FD67AC812A51752D661556DE14723FF');
INSERT INTO "events" VALUES(17,1,17,1700000000000,'PodRequested',1,'{"node":"wide[0].a","name":"wide-guarded-2675418293","job":{"labels":{"workflows.argoproj.io/workflow":"wide","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"wide[0].a","workflows.argoproj.io/node-id":"wide-2675418293"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"wide-2675418293"},{"name":"ARGO_WORKFLOW_NAME","value":"wide"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":16,"rule":"pod.request"}',X'618E89F20700086E423891CD11E4AED9FCB96D1770E136B6B2CDC1AF77634D1F');
INSERT INTO "events" VALUES(18,1,18,1700000000000,'LocksGranted',1,'{"node":"wide[0].b","request":11}',X'BA12FAA059E8529D91D0BB8D184FFE27B75AC590A97887AF515FFB2DA9E8BC2E');
INSERT INTO "events" VALUES(19,1,19,1700000000000,'NodeLetIn',1,'{"node":"wide[0].b","cause":18,"rule":"locks.granted"}',X'BC8FC9CE524E5D4442204046634392D20B6FA3CF1993B80FFBE0F4539629AD06');
INSERT INTO "events" VALUES(20,1,20,1700000000000,'PodRequested',1,'{"node":"wide[0].b","name":"wide-guarded-2625085436","job":{"labels":{"workflows.argoproj.io/workflow":"wide","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"wide[0].b","workflows.argoproj.io/node-id":"wide-2625085436"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"wide-2625085436"},{"name":"ARGO_WORKFLOW_NAME","value":"wide"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":19,"rule":"pod.request"}',X'6C0F4662473D8D2E3B59E1446043F24B10BB64840B7FDEA9A24B241C4890E2A2');
INSERT INTO "events" VALUES(21,1,21,1700000000000,'LocksAwaited',1,'{"node":"wide[0].c","request":14,"lock":{"kind":"ConfigMap","namespace":"ns","name":"limits","key":"k"},"limit":2,"taken":2,"holders":["ns/wide/wide-2675418293","ns/wide/wide-2625085436"]}',X'4D625565BB396188D147E189FA63D52D3EF3B35EC0CDD1FE8470DFB343EF6F7B');
INSERT INTO "events" VALUES(22,1,22,1700000000000,'NodeChanged',1,'{"node":"wide[0].c","phase":"Pending","message":"Waiting for ns/ConfigMap/limits/k lock. Lock status: 0/2","cause":21,"rule":"locks.waiting"}',X'3F47516DE50BB03F2AF49C76265706DB4AE5DBD684A0E9E4A9BAFCE8831B8A3A');
INSERT INTO "events" VALUES(23,1,23,1700000000000,'PodObserved',1,'{"node":"wide[0].a","pod":{"uid":"uid-of-wide[0].a","phase":"Running","containers":[{"name":"main"}]}}',X'F6AC6B64699B40A7A1C2121EA2A515A7F07F26C008132D29019C6B052E7B6993');
INSERT INTO "events" VALUES(24,1,24,1700000000000,'NodeChanged',1,'{"node":"wide[0].a","phase":"Running","cause":23,"rule":"pod.running"}',X'09C997831BFC5A12141584C1D7FF8410F2A4C4178EB5836E6B24B1CBA93C0469');
INSERT INTO "events" VALUES(25,1,25,1700000000000,'PodObserved',1,'{"node":"wide[0].b","pod":{"uid":"uid-of-wide[0].b","phase":"Running","containers":[{"name":"main"}]}}',X'B40F6C53ED98214EDC1FCBA66E9FB43A54382D25A5CE4F7FD88E2D9284BA2E8F');
INSERT INTO "events" VALUES(26,1,26,1700000000000,'NodeChanged',1,'{"node":"wide[0].b","phase":"Running","cause":25,"rule":"pod.running"}',X'C60A8CD90BA62A2FDA89FC3AD6E26B8371057BA7C0FA7437B095DEDF380C2E70');
INSERT INTO "events" VALUES(27,1,27,1700000010000,'PodObserved',1,'{"node":"wide[0].a","pod":{"uid":"uid-of-wide[0].a","phase":"Succeeded","containers":[{"name":"main","exit":{"code":0}}]}}',X'348E25493D70046A65C86D3C60808EAF3C683EBB30CCF44EC80F1722D2E1FBC8');
INSERT INTO "events" VALUES(28,1,28,1700000010000,'NodeChanged',1,'{"node":"wide[0].a","phase":"Succeeded","outputs":{"exitCode":"0"},"cause":27,"rule":"pod.succeeded"}',X'5B866F7ED2090DA4757F6C203FA469051923C79DD7D1896F22D66EC374F3298F');
INSERT INTO "events" VALUES(29,1,29,1700000010000,'MetricEmitted',1,'{"node":"wide[0].a","name":"runs","help":"Runs","kind":"counter","labels":{"customer":"acme"},"value":1.0,"cause":28,"rule":"metrics.emit"}',X'91CB26C4976B38FA9E3A407B72154E6146635DDFB4D0E7FB06AAA5B7DDFB28D0');
INSERT INTO "events" VALUES(30,1,30,1700000010000,'MetricEmitted',1,'{"node":"wide[0].a","name":"age","help":"Age","kind":"gauge","value":10.0,"cause":28,"rule":"metrics.emit"}',X'5E03F26AFD97F52CE6482AF96549A0AF307A03D341C87BAF98BF87EB39AD5D8B');
INSERT INTO "events" VALUES(31,1,31,1700000010000,'MetricRefused',1,'{"node":"wide[0].a","message":"metric ''broken'': ''acme'' is not a number","cause":28,"rule":"metrics.invalid"}',X'01C8F39F474C1083A000345295A298426787D07CB1F523484B04A386CCA7E0DE');
INSERT INTO "events" VALUES(32,1,32,1700000010000,'PodObserved',1,'{"node":"wide[0].b","pod":{"uid":"uid-of-wide[0].b","phase":"Succeeded","containers":[{"name":"main","exit":{"code":0}}]}}',X'E1C196A2CDB244B2426BA4DF7CE392BA1D3955FB2026D26AE51DD12244C21029');
INSERT INTO "events" VALUES(33,1,33,1700000010000,'NodeChanged',1,'{"node":"wide[0].b","phase":"Succeeded","outputs":{"exitCode":"0"},"cause":32,"rule":"pod.succeeded"}',X'849411E77F479CCE8AB43E1292BF0A04377F404ECD5BE2089EC21B2192218ADC');
INSERT INTO "events" VALUES(34,1,34,1700000010000,'MetricEmitted',1,'{"node":"wide[0].b","name":"runs","help":"Runs","kind":"counter","labels":{"customer":"acme"},"value":1.0,"cause":33,"rule":"metrics.emit"}',X'EBC97798E0AE44468623FE3A177518C9754CB876BE8DD5D685FB1F412A7143FA');
INSERT INTO "events" VALUES(35,1,35,1700000010000,'MetricEmitted',1,'{"node":"wide[0].b","name":"age","help":"Age","kind":"gauge","value":10.0,"cause":33,"rule":"metrics.emit"}',X'F6BC3C76838F4F2AC9B7555C8C708B4B7D2FA4AAC19D75808902BE9407D697F4');
INSERT INTO "events" VALUES(36,1,36,1700000010000,'MetricRefused',1,'{"node":"wide[0].b","message":"metric ''broken'': ''acme'' is not a number","cause":33,"rule":"metrics.invalid"}',X'F1108377FD04F493427880E0099CF66A9361745AAEF882D234DC30648C4B2E5B');
INSERT INTO "events" VALUES(37,1,37,1700000010000,'LocksGranted',1,'{"node":"wide[0].c","request":14}',X'2138E0CC19D5298143FCE8EFAD3B9B42B0DDF448664998926338DD77636811EC');
INSERT INTO "events" VALUES(38,1,38,1700000010000,'NodeLetIn',1,'{"node":"wide[0].c","cause":37,"rule":"locks.granted"}',X'2ECEF58F838A7D3706952E58C6A0F70BB3DEA3BA217DA7ECDA550591D52C7181');
INSERT INTO "events" VALUES(39,1,39,1700000010000,'NodeChanged',1,'{"node":"wide[0].c","phase":"Pending","cause":38,"rule":"locks.granted"}',X'94C1B11669D4301ECA3FAC14145176E1A6B82AD0BF9ABECA7E03EDB97CC0E83F');
INSERT INTO "events" VALUES(40,1,40,1700000010000,'PodRequested',1,'{"node":"wide[0].c","name":"wide-guarded-2641863055","job":{"labels":{"workflows.argoproj.io/workflow":"wide","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"wide[0].c","workflows.argoproj.io/node-id":"wide-2641863055"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"wide-2641863055"},{"name":"ARGO_WORKFLOW_NAME","value":"wide"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":38,"rule":"pod.request"}',X'EF15B97CB8E2FF979D56058BB8AB4E34C6FA5A37A35FC4D04059CA195BF58D68');
INSERT INTO "events" VALUES(41,1,41,1700000010000,'PodObserved',1,'{"node":"wide[0].c","pod":{"uid":"uid-of-wide[0].c","phase":"Running","containers":[{"name":"main"}]}}',X'BD80A6424182C4277020CF8C450EDD5C96FBBEDA1F2D5A3976C835BF50FF3D6B');
INSERT INTO "events" VALUES(42,1,42,1700000010000,'NodeChanged',1,'{"node":"wide[0].c","phase":"Running","cause":41,"rule":"pod.running"}',X'3FD04F775FCD0677087BC91BEEA37816D7BFE32DB96E12BF404F40CC7EDE0D09');
INSERT INTO "events" VALUES(43,1,43,1700000020000,'PodObserved',1,'{"node":"wide[0].c","pod":{"uid":"uid-of-wide[0].c","phase":"Succeeded","containers":[{"name":"main","exit":{"code":0}}]}}',X'899C4668D97A8BE3C4B347783676357A4030192401A012C4C30E13B6BCA1F65F');
INSERT INTO "events" VALUES(44,1,44,1700000020000,'NodeChanged',1,'{"node":"wide[0].c","phase":"Succeeded","outputs":{"exitCode":"0"},"cause":43,"rule":"pod.succeeded"}',X'3929B9AE9244514693D65F4F696C3D7E82C93D342ADF71095B4E5BE5A92BB787');
INSERT INTO "events" VALUES(45,1,45,1700000020000,'MetricEmitted',1,'{"node":"wide[0].c","name":"runs","help":"Runs","kind":"counter","labels":{"customer":"acme"},"value":1.0,"cause":44,"rule":"metrics.emit"}',X'4B0C6A68FD0BD784A26CA4664E6ED91E13209699802154CD3700E0CEA77BCAD7');
INSERT INTO "events" VALUES(46,1,46,1700000020000,'MetricEmitted',1,'{"node":"wide[0].c","name":"age","help":"Age","kind":"gauge","value":20.0,"cause":44,"rule":"metrics.emit"}',X'B5B216526A5903E390E34CB684828187023511606337C831A603FF6B3456E7C2');
INSERT INTO "events" VALUES(47,1,47,1700000020000,'MetricRefused',1,'{"node":"wide[0].c","message":"metric ''broken'': ''acme'' is not a number","cause":44,"rule":"metrics.invalid"}',X'BC8C9538ECDE47A3B75D60976B579D03FDEDE1B2778977EF22B1670AE6DBF3C2');
INSERT INTO "events" VALUES(48,1,48,1700000020000,'NodeChanged',1,'{"node":"wide[0]","phase":"Succeeded","cause":44,"rule":"group.done"}',X'FD8B4802B17421D692B834DEAE0C41AF08DC1D4193FCE7CD23FECA678825C51E');
INSERT INTO "events" VALUES(49,1,49,1700000020000,'NodeChanged',1,'{"node":"wide","phase":"Succeeded","outbound":["wide[0].a","wide[0].b","wide[0].c"],"cause":48,"rule":"steps.done"}',X'13A35F3416AA6062CC0FE96D9502612630FB920B520729ED380B2D8A0D374DB7');
INSERT INTO "events" VALUES(50,1,50,1700000020000,'WorkflowFinished',1,'{"phase":"Succeeded","cause":49,"rule":"workflow.succeeded"}',X'DCDDE38C6F42DB505A6A0E48F2329B6A880247EEABF36454861AE317662C6442');
INSERT INTO "events" VALUES(51,2,1,1700000000000,'WorkflowAdmitted',1,'{"uid":"uid-of-lost","namespace":"ns","name":"lost","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","steps":[[{"name":"a","template":"guarded"}]]},{"name":"guarded","synchronization":{"semaphores":[{"configMapKeyRef":{"name":"limits","key":"no"}}]},"metrics":{"prometheus":[{"name":"runs","help":"Runs","labels":[{"key":"customer","value":"{{workflow.parameters.customer}}"}],"counter":{"value":"1"}},{"name":"age","help":"Age","gauge":{"realtime":true,"value":"{{duration}}"}},{"name":"broken","help":"Not a number","gauge":{"value":"{{workflow.parameters.customer}}"}}]},"container":{"image":"i"}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}],"arguments":{"parameters":[{"name":"customer","value":"acme"}]},"workflowMetadata":{"labels":{"customer":"acme"}}},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":"","limits_workflows":false},"controls":{}}',X'D8F0098B207A7657D30471B3666E1C8AAF0F690F6E6ACAC78724B658978C4509');
INSERT INTO "events" VALUES(52,2,2,1700000000000,'WorkflowLabelled',1,'{"labels":{"customer":"acme"},"cause":1,"rule":"workflow.metadata"}',X'1CC4478507CD5577414401BCE0F9541C060B04D1329D1431D4E1678DD1826C84');
INSERT INTO "events" VALUES(53,2,3,1700000000000,'WorkflowStarted',1,'{"cause":1,"rule":"workflow.admitted"}',X'587DF12E493B8C96B22FDB2EE5FA80F09BEA0E13217DECB59C64146E6874DA2C');
INSERT INTO "events" VALUES(54,2,4,1700000000000,'NodeStarted',1,'{"node":"lost","id":"lost","type":"Steps","phase":"Running","place":{},"display_name":"lost","template":"main","cause":3,"rule":"call"}',X'78FCC5BBB4A869D25054D4B849B13FACCD034E42450815F13EEADF08327E5E07');
INSERT INTO "events" VALUES(55,2,5,1700000000000,'NodeStarted',1,'{"node":"lost[0]","id":"lost-3072501399","type":"StepGroup","phase":"Running","place":{"parent":"lost","boundary":"lost","after":["lost"],"index":0},"display_name":"[0]","cause":4,"rule":"steps.next-group"}',X'0D743054F8FD752D0FCAB8B7285CA3777FB7FD530AA1085D00BCBFF540CD5EA1');
INSERT INTO "events" VALUES(56,2,6,1700000000000,'NodeStarted',1,'{"node":"lost[0].a","id":"lost-2199698606","type":"Pod","phase":"Pending","place":{"parent":"lost[0]","boundary":"lost","after":["lost[0]"],"step":"a"},"display_name":"a","template":"guarded","cause":5,"rule":"call"}',X'FBEED9E9E4C1BDF410B662F324C537868CCC89711A7E74D1B696A68A99D47B2A');
INSERT INTO "events" VALUES(57,2,7,1700000000000,'MetricEmitted',1,'{"node":"lost[0].a","name":"age","help":"Age","kind":"gauge","since":1700000000000,"cause":6,"rule":"metrics.emit"}',X'F93D0D090296A002E09F6219F8B2089AA9950269A38C64E45CF7240E75A1D58B');
INSERT INTO "events" VALUES(58,2,8,1700000000000,'LocksRequested',1,'{"node":"lost[0].a","locks":[{"kind":"ConfigMap","namespace":"ns","name":"limits","key":"no"}],"cause":6,"rule":"locks.request"}',X'1427E084C0071E97E5CE32DEF6BD384C884288A1D482E1A4F0989353791AB9DD');
INSERT INTO "events" VALUES(59,2,9,1700000000000,'LocksRefused',1,'{"node":"lost[0].a","request":8,"message":"no key"}',X'7E486FCF263BCE0D3210420B11B34585FF29F987FEB839FDD4DCB9945D9C20B6');
INSERT INTO "events" VALUES(60,2,10,1700000000000,'NodeChanged',1,'{"node":"lost[0].a","phase":"Error","message":"no key","cause":9,"rule":"locks.refused"}',X'F2BC2CA3FDAF26B8396F7D58B97B0E0E71DB7EDFA8C98608FC232544A292D065');
INSERT INTO "events" VALUES(61,2,11,1700000000000,'MetricEmitted',1,'{"node":"lost[0].a","name":"runs","help":"Runs","kind":"counter","labels":{"customer":"acme"},"value":1.0,"cause":10,"rule":"metrics.emit"}',X'A7C61613E548077FC612D8D633F5E1510D84B1E60008660F07FDB254A25EAC44');
INSERT INTO "events" VALUES(62,2,12,1700000000000,'MetricEmitted',1,'{"node":"lost[0].a","name":"age","help":"Age","kind":"gauge","value":0.0,"cause":10,"rule":"metrics.emit"}',X'9C799D6A97744D4EBBB3EB8FC233577AC9F55BF60C32AD6D762A678D9D041BF1');
INSERT INTO "events" VALUES(63,2,13,1700000000000,'MetricRefused',1,'{"node":"lost[0].a","message":"metric ''broken'': ''acme'' is not a number","cause":10,"rule":"metrics.invalid"}',X'6A7C6C3BCAB48AD37ED4419D109987E036F8A1D5380CFFC009D026B83D6BC92F');
INSERT INTO "events" VALUES(64,2,14,1700000000000,'NodeChanged',1,'{"node":"lost[0]","phase":"Error","message":"step group deemed errored due to child lost[0].a error: no key","culprits":["lost[0].a"],"cause":10,"rule":"group.child-invalid"}',X'624519CB5149BE0C3E191A36BA2C23895EB3F17D85C02742011944909CFC14B9');
INSERT INTO "events" VALUES(65,2,15,1700000000000,'NodeChanged',1,'{"node":"lost","phase":"Failed","message":"step group deemed errored due to child lost[0].a error: no key","outbound":["lost[0].a"],"culprits":["lost[0]"],"cause":14,"rule":"steps.group-failed"}',X'A21C3A8532756330E0905483519ED25547DD8944EBB1E6D95DA52516FD48292E');
INSERT INTO "events" VALUES(66,2,16,1700000000000,'WorkflowFinished',1,'{"phase":"Failed","message":"step group deemed errored due to child lost[0].a error: no key","cause":15,"rule":"workflow.root-failed"}',X'86F1DD814CB52308975A0E5A2CE816D77CC1898818FB53A8F35BB05EF1FC5028');
INSERT INTO "events" VALUES(67,3,1,1700000000000,'WorkflowAdmitted',1,'{"uid":"uid-of-stopped","namespace":"ns","name":"stopped","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","synchronization":{"mutexes":[{"name":"{{workflow.parameters.customer}}"}]},"arguments":{"parameters":[{"name":"customer","value":"acme"}]},"templates":[{"name":"main","steps":[[{"name":"a","template":"work"}]]},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":"","limits_workflows":false},"controls":{}}',X'1B881F86C5642C9D9C3161D79F737EA9E68847F8A624F82D65FB1AF668EE8D64');
INSERT INTO "events" VALUES(68,3,2,1700000000000,'LocksRequested',1,'{"node":"","locks":[{"kind":"Mutex","namespace":"ns","name":"acme"}],"cause":1,"rule":"locks.request"}',X'47FCFA7B9EF87DC5277A0D3DCADC1D58D292D6AA2A8E3ADD52D4AE5C4F244348');
INSERT INTO "events" VALUES(69,3,3,1700000000000,'LocksAwaited',1,'{"node":"","request":2,"lock":{"kind":"Mutex","namespace":"ns","name":"acme"},"limit":1,"taken":1,"holders":["ns/first/first-1845290576"]}',X'3F68210DFA23EFBC87A91A96EF19FFA5BA417F4CA60537F46751F9E724F8D7B5');
INSERT INTO "events" VALUES(70,3,4,1700000000000,'WorkflowPostponed',1,'{"message":"Waiting for ns/Mutex/acme lock. Lock status: 0/1","cause":3,"rule":"locks.waiting"}',X'CD4F4D43E805F0A7B87C472891BF1706268A08F066711F7C940283F417B62335');
INSERT INTO "events" VALUES(71,3,5,1700000005000,'WorkflowEdited',1,'{"controls":{"shutdown":"Stop"}}',X'6541E6958A9D3081074AB326B8BC5A392B3681314C8143B7637FDFB84722FE44');
INSERT INTO "events" VALUES(72,3,6,1700000005000,'WorkflowFinished',1,'{"phase":"Failed","message":"Stopped with strategy ''Stop''","cause":5,"rule":"workflow.never-began"}',X'9074A218B468D62894DDD291A947572E19953A2EB1154C812F3E37D0AC295760');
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
INSERT INTO "ledger" VALUES(1,'closed','uid-of-wide','controller','ns','wide',50,X'DCDDE38C6F42DB505A6A0E48F2329B6A880247EEABF36454861AE317662C6442',X'3B2E1C277C902053B4E115E17102A44F99230B4F6A32F74FE9C9BA0B02CCA4B4');
INSERT INTO "ledger" VALUES(2,'closed','uid-of-lost','controller','ns','lost',16,X'86F1DD814CB52308975A0E5A2CE816D77CC1898818FB53A8F35BB05EF1FC5028',X'D095B7792813DD0F5173D7CF8467D67DC6D357B1B18254AC8075E25D2F262195');
INSERT INTO "ledger" VALUES(3,'closed','uid-of-stopped','controller','ns','stopped',6,X'9074A218B468D62894DDD291A947572E19953A2EB1154C812F3E37D0AC295760',X'7CFC120F3234AAA91BC1E997051DDF9F34C5EA440B71089735E2B145AE55434F');
CREATE TABLE ledger_head (
    position INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO "ledger_head" VALUES(3,X'7CFC120F3234AAA91BC1E997051DDF9F34C5EA440B71089735E2B145AE55434F');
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
INSERT INTO "streams" VALUES(1,'uid-of-wide','controller','ns','wide',50,X'DCDDE38C6F42DB505A6A0E48F2329B6A880247EEABF36454861AE317662C6442',1,'{"phase":"Succeeded","message":"","started":1700000000000,"finished":1700000020000,"nodes":5}',1798261908000);
INSERT INTO "streams" VALUES(2,'uid-of-lost','controller','ns','lost',16,X'86F1DD814CB52308975A0E5A2CE816D77CC1898818FB53A8F35BB05EF1FC5028',1,'{"phase":"Failed","message":"step group deemed errored due to child lost[0].a error: no key","started":1700000000000,"finished":1700000000000,"nodes":3}',1798261908000);
INSERT INTO "streams" VALUES(3,'uid-of-stopped','controller','ns','stopped',6,X'9074A218B468D62894DDD291A947572E19953A2EB1154C812F3E37D0AC295760',1,'{"phase":"Failed","message":"Stopped with strategy ''Stop''","started":1700000005000,"finished":1700000005000,"nodes":0}',1798261908000);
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
