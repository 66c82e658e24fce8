{{- /* What the trigger changes: replica identities, and our publications. */ -}}

CREATE OR REPLACE FUNCTION {{.Schema}}.set_identity(leaf oid, wanted text) RETURNS boolean LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  BEGIN
    {{template "remember identity" .With "leaf" .Schema}};
  EXCEPTION WHEN serialization_failure THEN
    NULL; -- It is remembered, by a row that this transaction's snapshot does not show.
  END;
  PERFORM {{.Schema}}.run_nested(format('ALTER TABLE %s REPLICA IDENTITY %s', leaf::regclass, wanted));
  RETURN true;
EXCEPTION WHEN OTHERS THEN
  RAISE LOG 'varve could not set the replica identity of %: %', leaf::regclass, SQLERRM;
  RETURN false;
END {{.Quote}};

-- The application's writes fail while FULL has an obstacle, so this is worth more than one try.
CREATE OR REPLACE FUNCTION {{.Schema}}.give_up_full(leaf oid, wanted text) RETURNS boolean LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  FOR attempt IN 1 .. 5 LOOP
    IF {{.Schema}}.set_identity(leaf, wanted) THEN RETURN true; END IF;
  END LOOP;
  RAISE WARNING 'UPDATE and DELETE on % fail until varve has run, or you run: ALTER TABLE % REPLICA IDENTITY %', leaf::regclass, leaf::regclass, wanted;
  RETURN false;
END {{.Quote}};

-- Changing a publication locks it until the commit. So that migrations do not wait for
-- each other, each takes one of the pool that is free. A connection always starts at the
-- same one, so that it keeps no more than it needs. If none is free, the input records the break.
CREATE OR REPLACE FUNCTION {{.Schema}}.publish(root oid) RETURNS void LANGUAGE plpgsql SET lock_timeout = '1ms' AS {{.Quote}}
DECLARE pool constant name[] := {{.Pool}};
BEGIN
  -- On a busy machine, even a free one can time out on some other lock: hence two rounds.
  FOR attempt IN 0 .. 2 * cardinality(pool) - 1 LOOP
    BEGIN
      PERFORM {{.Schema}}.run_nested(format('ALTER PUBLICATION %I ADD TABLE ONLY %s',
        pool[1 + (pg_backend_pid() + attempt) % cardinality(pool)], root::regclass));
      RETURN;
    EXCEPTION WHEN lock_not_available THEN
      CONTINUE;
    END;
  END LOOP;
EXCEPTION WHEN OTHERS THEN
  RAISE LOG 'varve could not publish %: %', root::regclass, SQLERRM;
END {{.Quote}};

CREATE OR REPLACE FUNCTION {{.Schema}}.unpublish(leaf oid) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '200ms' AS {{.Quote}}
DECLARE entry record;
BEGIN
  FOR entry IN SELECT ours.pubname, m.prrelid FROM {{template "memberships" .}} WHERE m.prrelid = ANY ({{template "ancestry" "leaf"}}) LOOP
    PERFORM {{.Schema}}.run_nested(format('ALTER PUBLICATION %I DROP TABLE ONLY %s', entry.pubname, entry.prrelid::regclass));
  END LOOP;
  RETURN true;
EXCEPTION WHEN OTHERS THEN
  RAISE LOG 'varve could not unpublish %: %', leaf::regclass, SQLERRM;
  RETURN false;
END {{.Quote}};

-- A published leaf without a replica identity refuses UPDATE and DELETE. This takes it out
-- of our publications or, if another migration has the one that it is in, gives it FULL.
-- Where FULL has an obstacle, only waiting for that migration is left.
CREATE OR REPLACE FUNCTION {{.Schema}}.keep_writable(leaf oid, obstacle text) RETURNS void LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  FOR attempt IN 1 .. 20 LOOP
    IF {{.Schema}}.unpublish(leaf) THEN RETURN; END IF;
    IF obstacle IS NULL THEN
      PERFORM {{.Schema}}.set_identity(leaf, 'FULL');
      RETURN;
    END IF;
  END LOOP;
  RAISE WARNING 'UPDATE and DELETE on % fail until varve has run, or you give it a primary key', leaf::regclass;
END {{.Quote}};

-- Gives the described leaves what they need, and reports whether that changed anything.
-- FULL is only set where the statement has the lock that it takes; the input sees to the
-- rest. Giving FULL up cannot wait, since the application's writes fail until then.
CREATE OR REPLACE FUNCTION {{.Schema}}.prepare_leaves(leaves jsonb, are_new boolean, published boolean) RETURNS boolean LANGUAGE plpgsql AS {{.Quote}}
DECLARE leaf record; changed boolean := false;
BEGIN
  FOR leaf IN SELECT * FROM jsonb_to_recordset(leaves) l(oid oid, wants text, obstacle text, unidentified boolean) LOOP
    IF leaf.unidentified THEN
      PERFORM {{.Schema}}.keep_writable(leaf.oid, leaf.obstacle);
      changed := changed OR published;
    ELSIF leaf.wants IS NULL THEN
      CONTINUE;
    ELSIF published AND leaf.wants <> 'FULL' THEN
      changed := {{.Schema}}.give_up_full(leaf.oid, leaf.wants) OR changed;
    ELSIF are_new OR {{.Schema}}.holds_exclusively(leaf.oid) THEN
      changed := {{.Schema}}.set_identity(leaf.oid, leaf.wants) OR changed;
    END IF;
  END LOOP;
  RETURN changed;
END {{.Quote}};
