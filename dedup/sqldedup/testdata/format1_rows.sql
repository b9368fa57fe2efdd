-- What history in format_test.go leaves in tables of format 1. Never edit it: databases hold such rows.
INSERT INTO onceward_claims (store, scope, id, fingerprint, token, state, partition_id, log_offset, message_time, claimed_at, result) VALUES
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('x1' AS BLOB), x'578579c7a966097444349371ee4825842ab257669a61609cc27272427516b519', 7, 2, 0, 0, 1000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('a1' AS BLOB), x'a77edcd599855694a9920b3c9d721a6befa716dfd459579eae0192da436124f8', 7, 1, 0, 1, 14401000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('p1' AS BLOB), x'a0687056a508a25965d98c496a1cf0e220bbbbf9233644bab467148b8d04f91a', 7, 2, 0, 3, 21601000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('p2' AS BLOB), x'd13f20d69f359650bcb204511a518f24932684faf471da2972102c04a86a2f67', 7, 2, 0, 4, 28801000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('d1' AS BLOB), x'c6d93412e03034e8cb4f2fc4214565f27b55a2d3feba5767b6e47dd1d4c8b947', 7, 3, 0, 5, 36001000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('onceward:stand-in:3a1764cf54cfaa3beb8fc334370b06ce21915bad8d27e03f8567d938aa57a3f5' AS BLOB), x'3a1764cf54cfaa3beb8fc334370b06ce21915bad8d27e03f8567d938aa57a3f5', 7, 2, 0, 6, 43201000, 1700000000000, NULL),
	(CAST('billing' AS BLOB), CAST('tenant' AS BLOB), CAST('r1' AS BLOB), x'2f4ab7c5e5c14ed57fa89b246105ee20cfe634c407483bdb670f02de06bbcfae', 7, 1, -1, -1, NULL, 1700000000000, CAST('receipt' AS BLOB));
INSERT INTO onceward_conflicts (seq, store, scope, id, partition_id, log_offset, message_time, message_key, payload, headers, fingerprint, omitted, seen_at, dismissed) VALUES
	(1, CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('a1' AS BLOB), 0, 2, 14401000, CAST('a' AS BLOB), CAST('99' AS BLOB), NULL, x'1ebb3e151ef272560ee33a540aef5cf006dd79d44bf16da2dd6818b75ba4b6d1', 0, 1700000000000, 0);
INSERT INTO onceward_parked (seq, store, scope, id, partition_id, log_offset, message_time, message_key, payload, headers, key_hash, reason, permanent, may_be_copy, attempts, parked_at, revision) VALUES
	(1, CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('x1' AS BLOB), 0, 0, 1000, CAST('x' AS BLOB), x'', NULL, x'3c61aa810d647de9c0008fb7abec5935f97d5687dc659c2ac84856b68a1f9b9b', CAST('too old' AS BLOB), 1, 1, 1, 1700000000000, 0),
	(2, CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('p1' AS BLOB), 0, 3, 21601000, CAST('p' AS BLOB), CAST('bad' AS BLOB), x'0a7472616365047431', x'78e8c56077dd6f07a3396fbe7da128ff23e348d54f93bc0983d3080883fcf627', CAST('refused' AS BLOB), 1, 0, 1, 1700000000000, 0),
	(3, CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('p2' AS BLOB), 0, 4, 28801000, CAST('p' AS BLOB), CAST('20' AS BLOB), NULL, x'78e8c56077dd6f07a3396fbe7da128ff23e348d54f93bc0983d3080883fcf627', x'', 0, 0, 0, 1700000000000, 0),
	(5, CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('onceward:stand-in:3a1764cf54cfaa3beb8fc334370b06ce21915bad8d27e03f8567d938aa57a3f5' AS BLOB), 0, 6, 43201000, NULL, CAST('nameless' AS BLOB), NULL, x'81a6bab342316ce2b02a747e8ca937088af74bf712f64ad3af6b2a7660460fce', CAST('no id' AS BLOB), 1, 1, 1, 1700000000000, 0);
INSERT INTO onceward_parked_keys (store, key_hash, scope, retry_at, failures) VALUES
	(CAST('billing' AS BLOB), x'3c61aa810d647de9c0008fb7abec5935f97d5687dc659c2ac84856b68a1f9b9b', CAST('orders' AS BLOB), NULL, 0),
	(CAST('billing' AS BLOB), x'78e8c56077dd6f07a3396fbe7da128ff23e348d54f93bc0983d3080883fcf627', CAST('orders' AS BLOB), NULL, 0),
	(CAST('billing' AS BLOB), x'81a6bab342316ce2b02a747e8ca937088af74bf712f64ad3af6b2a7660460fce', CAST('orders' AS BLOB), NULL, 0);
INSERT INTO onceward_calls (store, scope, id, fingerprint, started_at) VALUES
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), CAST('c1' AS BLOB), x'df0c056731dedd9aa4e1790cb98f6f9e9b54732bd891d9cbd81f4d0e5954628a', 1700000000000);
INSERT INTO onceward_horizons (store, scope, message_time) VALUES
	(CAST('billing' AS BLOB), CAST('orders' AS BLOB), 3601000);
INSERT INTO onceward_sweeps (store, scope, id, due_at, retention) VALUES
	(CAST('billing' AS BLOB), x'', x'', 0, 3600000);
