-- What the HLO says of some ops. The parameters are the run, and the ops' names.
WITH hlo AS (
    SELECT module_id, computation, name, opcode, shape, logical_bytes, operands, operand_shapes,
        called_computations, attributes, scope, source_line
    FROM _stored.hlo_instructions WHERE run_id = $1
), wanted AS (
    FROM hlo WHERE name IN (SELECT unnest(string_split($2, chr(0))))
), edges AS (
    SELECT u.module_id, u.name AS user, u.position, o.name AS operand, o.shape, o.logical_bytes
    FROM (
        SELECT module_id, computation, name, unnest(operands) AS operand,
            generate_subscripts(operands, 1) AS position
        FROM (FROM wanted UNION FROM hlo WHERE opcode IN ('dot', 'convolution'))
    ) u JOIN hlo o ON o.module_id = u.module_id AND o.computation = u.computation AND o.name = u.operand
), inputs AS (
    SELECT module_id, user AS name, list(shape ORDER BY position) AS shapes,
        arg_max(operand, logical_bytes) AS producer
    FROM edges GROUP BY ALL
), users AS (
    SELECT module_id, operand AS name, min(user) AS consumer FROM edges GROUP BY ALL
), dots AS (
    SELECT h.module_id, h.computation, h.name, h.logical_bytes,
        {shapes: coalesce(h.operand_shapes, i.shapes), attributes: h.attributes} AS dot
    FROM hlo h LEFT JOIN inputs i USING (module_id, name) WHERE h.opcode IN ('dot', 'convolution')
), contents AS (
    SELECT module_id, computation, list(DISTINCT opcode) AS opcodes FROM hlo GROUP BY ALL
), fused_dots AS (
    SELECT module_id, computation, arg_max(dot, logical_bytes) AS dot FROM dots GROUP BY ALL
)
SELECT w.module_id, w.name, w.opcode, w.shape, w.attributes, w.scope, w.source_line,
    coalesce(w.operand_shapes, i.shapes, []) AS operand_shapes,
    coalesce(u.consumer, i.producer, w.operands[1]) AS neighbour,
    c.opcodes AS fused_opcodes, coalesce(d.dot, f.dot) AS dot
FROM wanted w
LEFT JOIN inputs i USING (module_id, name)
LEFT JOIN users u USING (module_id, name)
LEFT JOIN dots d ON d.module_id = w.module_id AND d.computation = w.computation AND d.name = w.name
LEFT JOIN contents c ON c.module_id = w.module_id AND c.computation = if(w.opcode = 'fusion', w.called_computations[1], NULL)
LEFT JOIN fused_dots f ON f.module_id = w.module_id AND f.computation = c.computation;
