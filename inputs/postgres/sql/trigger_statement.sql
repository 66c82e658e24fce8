{{- /* What only the text of a statement shows. The text is searched here, and goes no further. */ -}}

-- The text that holds the statement, perhaps among others, or NULL if it is not known.
-- The stack's first line is our own function's. Any more mean that a function runs the statement.
CREATE OR REPLACE FUNCTION {{.Schema}}.statement_text(stack text) RETURNS text LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  IF strpos(stack, E'\n') = 0 THEN RETURN current_query(); END IF;
  RETURN CASE WHEN stack ~* '\malter\M' THEN stack END;
END {{.Quote}};

-- A query string can rewrite hundreds of tables, so it is searched only for the first. The
-- input remembers the verdict by the digest. A role that forges the setting only gets a divergence.
CREATE OR REPLACE FUNCTION {{.Schema}}.conversions_once(statement text) RETURNS jsonb LANGUAGE plpgsql AS {{.Quote}}
DECLARE digest constant text := encode(sha256(convert_to(coalesce(statement, ''), getdatabaseencoding())), 'hex');
BEGIN
  IF current_setting('{{.Schema}}.searched', true) = digest THEN
    RETURN jsonb_build_object('query', digest, 'searched', true);
  END IF;
  PERFORM set_config('{{.Schema}}.searched', digest, true);
  RETURN jsonb_build_object('query', digest) || {{.Schema}}.conversions(statement);
END {{.Quote}};

-- Takes comments and strings out, but only of a text in which a simple search finds them
-- for certain: one with no dollar quote, no backslash and no comment inside a comment.
CREATE OR REPLACE FUNCTION {{.Schema}}.without_comments(statement text) RETURNS text LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  IF statement IS DISTINCT FROM current_query() OR statement ~ '[$\\\r]|/\*([^*]|\*+[^*/])*\**/\*' THEN RETURN statement; END IF;
  RETURN regexp_replace(statement, '("[^"]*")|''[^'']*''|--[^\n]*|/\*(?:[^*]|\*+[^*/])*\*+/', '\1 ', 'g');
END {{.Quote}};

-- Reads what follows an ALTER. If that is a change of type whose USING only casts the
-- column to the new type, as frameworks write it, this returns the column, whether
-- the cast goes through text, and the rest of the clause.
CREATE OR REPLACE FUNCTION {{.Schema}}.plain_cast(clause text, OUT column_name text, OUT via_text boolean, OUT rest text) LANGUAGE plpgsql AS {{.Quote}}
DECLARE
  name constant text := '(?:"(?:[^"]|"")+"|[[:alpha:]_][\w$]*)';
  type constant text := name || '(?:\s*\.' || name || '|\s+[[:alpha:]]+|\s*\([\d\s,]+\)|\s*\[\d*\])*';
  change constant text := '^(\s+(?:column\s+)?(' || name || ')\s+(?:set\s+data\s+)?type\s+(' || type || ')(?:\s+collate\s+[\w".-]+)?\s+using\M\s*';
  -- A stack puts a quote and a new line behind its statement.
  ending constant text := ')(?=\s*(?:--[^\n]*\n\s*)*[,;]|\s*"\n)';
  colons constant text := '(' || name || ')(\s*::\s*text)?\s*::\s*(' || type || ')';
  forms constant text[] := ARRAY[
    colons, '\(\s*' || colons || '\s*\)',
    'cast\s*\(\s*(' || name || ')()\s+as\s+(' || type || ')\s*\)',
    '(' || name || ')()()'];
  form text; parsed record;
BEGIN
  FOREACH form IN ARRAY forms LOOP
    SELECT part[1] AS whole, part[2] AS changed, part[3] AS new_type, part[4] AS operand, part[5] AS hop, part[6] AS cast_type
    INTO parsed FROM regexp_match(clause, change || form || ending, 'i') part;
    CONTINUE WHEN parsed.whole IS NULL;
    CONTINUE WHEN {{.Schema}}.spelling(parsed.changed) <> {{.Schema}}.spelling(parsed.operand);
    CONTINUE WHEN parsed.cast_type <> '' AND {{.Schema}}.spelling(parsed.new_type) <> {{.Schema}}.spelling(parsed.cast_type);
    column_name := (parse_ident(parsed.changed))[1]::name;
    via_text := coalesce(parsed.hop, '') <> '';
    rest := substr(clause, length(parsed.whole) + 1);
    RETURN;
  END LOOP;
END {{.Quote}};

-- How a text converts the columns whose type it changes. 'cast' means that some USING
-- is a plain cast, and 'using' that some USING does more, or may.
CREATE OR REPLACE FUNCTION {{.Schema}}.conversions(statement text) RETURNS jsonb LANGUAGE plpgsql AS {{.Quote}}
DECLARE casts boolean; through_text text[]; remainder text;
BEGIN
  IF statement IS NULL OR statement !~* '\mtype\M' THEN RETURN '{"using": true}'; END IF;
  IF statement !~* '\musing\M' THEN RETURN '{}'; END IF;
  SELECT bool_or(column_name IS NOT NULL), array_agg(DISTINCT column_name) FILTER (WHERE via_text), string_agg(coalesce(rest, clause), ' ' ORDER BY place)
  INTO casts, through_text, remainder
  FROM regexp_split_to_table({{.Schema}}.without_comments(statement) || E'\n;', '\malter\M', 'i') WITH ORDINALITY clauses(clause, place),
    {{.Schema}}.plain_cast(clause);
  -- A semicolon in a comment or in a name must not hide a USING.
  RETURN jsonb_build_object('cast', casts, 'via_text', through_text, 'using', remainder ~* '\mtype\M[^;]*\musing\M'
    OR regexp_replace(remainder, '/\*.*?\*/|--[^\n]*?\n|"[^"]*?"', ' ', 'g') ~* '\mtype\M[^;]*\musing\M');
END {{.Quote}};

-- Makes spellings of one name or type equal, and never those of two.
CREATE OR REPLACE FUNCTION {{.Schema}}.spelling(written text) RETURNS text LANGUAGE plpgsql AS {{.Quote}}
BEGIN
  written := rtrim(written);
  -- Without its quotes, a keyword such as user is something else.
  IF quote_ident(trim(written, '"')) = trim(written, '"') THEN RETURN trim(written, '"'); END IF;
  IF strpos(written, '"') > 0 THEN RETURN written; END IF;
  RETURN lower(regexp_replace(regexp_replace(written, '\s+collate\s.*', '', 'i'), '\s', '', 'g') COLLATE "C");
END {{.Quote}};
