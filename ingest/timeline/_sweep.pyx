# Part of _decoder.pyx: one TPU's logged ops against its steps and collectives, in order of time.
# It gives what clock.sql gives, and tests hold it to that.

cdef enum MarkKind:  # as in sweep.sql
    STEP = 0
    INPUT = 1
    BARRIER = 2
    SPANNED = 3


ctypedef struct Step:
    Interval span  # its row is its id
    bint wants_ops


ctypedef struct SweptOp:
    int64_t id
    int64_t done  # the op that ends its flight, or NONE
    bint computes, is_infeed, flies, is_done, is_spanned
    int64_t run  # of it, the one that `finish` has met last
    int64_t occurrences, total, self_time, hidden  # in the current step


ctypedef struct Run:  # of a collective or its done; then a flight
    Interval span  # its row is the op
    int64_t step
    int64_t length
    int64_t device_offset


cdef int ascending(const void* left, const void* right) noexcept nogil:
    return ((<int64_t*>left)[0] > (<int64_t*>right)[0]) - ((<int64_t*>left)[0] < (<int64_t*>right)[0])


@cython.final
cdef class Cover:
    """The union of intervals that come in order of their starts."""

    cdef Buffer pieces
    cdef Interval* last  # a piece's row is its length and that of all before it
    cdef int64_t hint, next_moment

    def __cinit__(self):
        self.pieces = Buffer()

    cdef inline int add(self, int64_t start, int64_t end) except -1 nogil:
        cdef Interval piece
        if end <= start:
            return 0
        if self.last != NULL and start <= self.last.end:
            self.last.row += max(end - self.last.end, 0)
            self.last.end = max(end, self.last.end)
            return 0
        piece = Interval(start, end, end - start + (0 if self.last == NULL else self.last.row))
        self.pieces.extend(&piece, sizeof(Interval))
        self.last = <Interval*>(self.pieces.data + self.pieces.size) - 1
        return 0

    cdef inline int add_for(
        self, int64_t start, int64_t end, Buffer moments, int64_t kept_until
    ) except -1 nogil:
        """`before` is then right only at the sorted moments, and from here up to `kept_until`."""
        cdef const int64_t* times = <int64_t*>moments.data
        if self.last == NULL or end <= start or start <= self.last.end or self.last.start <= kept_until:
            return self.add(start, end)
        while self.next_moment < moments.count() and times[self.next_moment] < self.last.start:
            self.next_moment += 1
        if self.next_moment < moments.count() and times[self.next_moment] < start:
            return self.add(start, end)
        self.last[0] = Interval(start, end, self.last.row + end - start)
        return 0

    cdef inline int64_t before(self, int64_t time) noexcept nogil:
        cdef Interval* piece
        self.hint = latest_by(self.pieces, sizeof(Interval), time, self.hint)
        if self.hint == NONE:
            return 0
        piece = <Interval*>self.pieces.data + self.hint
        return piece.row - max(piece.end - time, 0)


@cython.final
cdef class Overlap:
    """The union of some intervals, and how much of it another union covers."""

    cdef Cover whole, other, on_others_clock

    def __cinit__(self, Cover other not None):
        self.whole, self.other, self.on_others_clock = Cover(), other, Cover()

    cdef inline int64_t add(self, const Interval* span) except -1 nogil:
        """Returns how much of this one is covered."""
        cdef int64_t start = self.other.before(span.start), end = self.other.before(span.end)
        self.whole.add(span.start, span.end)
        self.on_others_clock.add(start, end)
        return end - start

    cdef inline int64_t covered_before(self, int64_t time) noexcept nogil:
        return self.on_others_clock.before(self.other.before(time))

    cdef inline int64_t bare_before(self, int64_t time) noexcept nogil:
        return self.whole.before(time) - self.covered_before(time)


@cython.final
cdef class Sweep:
    """Call in turn: add_late, feed, finish. Then its results are whole."""

    cdef readonly Batches step_ops  # (step, -): op, self time, total time, occurrences
    cdef readonly Tally step_work  # (step, -, -, -): busy, infeed
    cdef readonly Batches step_flights  # (step, -): op, in flight, hidden, count
    cdef readonly Tally flights  # the rest; (step, op, whether it is in one, -): count, in flight, hidden
    cdef Buffer ops, steps, inputs, barriers, spans, moments, late, runs, touched, gaps, clock
    cdef RowIndex by_label
    cdef Cover active, compute
    cdef Sums work
    cdef bint has_offsets
    cdef double busy
    cdef size_t next_late
    cdef int64_t step, step_hint, kept_until, gaps_from, gaps_until, events
    cdef int64_t start, end, own_start, own_end

    def __cinit__(self, ops, marks, int64_t gaps_from, int64_t gaps_until):
        """`ops` and `marks` are the rows of sweep.sql, the marks as columns."""
        self.ops, self.steps, self.inputs, self.barriers = Buffer(), Buffer(), Buffer(), Buffer()
        self.spans, self.moments, self.late, self.runs = Buffer(), Buffer(), Buffer(), Buffer()
        self.touched, self.gaps, self.clock = Buffer(), Buffer(), Buffer()
        self.step_ops, self.step_work, self.flights = Batches(4, 2), Tally(), Tally()
        self.step_flights = Batches(4, 2)
        self.active, self.compute, self.by_label = Cover(), Cover(), RowIndex()
        self.step, self.kept_until, self.has_offsets = NONE, -EVER, True
        self.gaps_from, self.gaps_until = gaps_from, gaps_until
        self.start, self.end, self.own_start, self.own_end = EVER, -EVER, EVER, -EVER
        self.add_marks(self.add_ops(ops), *marks)

    cdef inline SweptOp* op(self, int64_t at) noexcept nogil:
        return <SweptOp*>self.ops.data + at

    cdef dict add_ops(self, list rows):
        """Returns each id's place."""
        cdef SweptOp op
        cdef dict places = {}
        memset(&op, 0, sizeof(SweptOp))
        op.done = op.run = NONE
        self.by_label.reset(len(rows))
        for label, op.id, _, op.computes, op.is_infeed, op.flies in rows:
            if op.id not in places:
                places[op.id] = len(places)
                self.ops.extend(&op, sizeof(SweptOp))
            self.by_label.put(label, places[op.id])
        for _, op_id, done_id, _, _, flies in rows:
            if done_id in places:
                self.op(places[op_id]).done = places[done_id]
                self.op(places[done_id]).is_done = True
            elif done_id is not None:
                self.op(places[op_id]).flies = False
        return places

    def add_marks(
        self, dict places, const int64_t[::1] kinds, const int64_t[::1] starts,
        const int64_t[::1] ends, const int64_t[::1] ids, const int64_t[::1] details,
    ):
        cdef Interval span
        cdef Step step
        cdef Run spanned
        cdef Py_ssize_t at
        for at in range(min(len(kinds), len(starts), len(ends), len(ids), len(details))):
            span = Interval(starts[at], ends[at], ids[at])
            self.moments.add(span.start)
            self.moments.add(span.end)
            if kinds[at] == STEP:
                step.span, step.wants_ops = span, details[at]
                self.steps.extend(&step, sizeof(Step))
            elif kinds[at] == INPUT:
                self.inputs.extend(&span, sizeof(Interval))
            elif kinds[at] == BARRIER:
                self.barriers.extend(&span, sizeof(Interval))
            elif span.row in places:
                span.row = places[span.row]
                self.op(span.row).is_spanned = True
                # Its end comes first, which is what it is sorted by.
                spanned = Run(Interval(span.end, span.start, span.row), NONE, details[at], NONE)
                self.spans.extend(&spanned, sizeof(Run))
        with nogil:
            qsort(self.moments.data, self.moments.count(), 8, ascending)
            sort_intervals(self.spans, sizeof(Run))

    def add_late(self, pieces):
        """The ops that were logged after one that starts later, as a loop is after its body."""
        cdef Span rest
        cdef OpEvent op
        for packed in pieces:
            rest = span_of(packed)
            memset(&op, 0, sizeof(OpEvent))
            while next_logged(&rest, &op):
                self.late.extend(&op, sizeof(OpEvent))
        with nogil:
            sort_intervals(self.late, sizeof(OpEvent))

    def feed(self, const uint8_t[::1] packed):
        cdef Span rest = span_of(packed)
        cdef OpEvent op
        memset(&op, 0, sizeof(OpEvent))
        with nogil:
            while next_logged(&rest, &op):
                self.catch_up(op.span.start)
                self.add(&op)

    cdef inline int catch_up(self, int64_t time) except -1 nogil:
        cdef OpEvent* late = <OpEvent*>self.late.data
        while self.next_late * sizeof(OpEvent) < self.late.size and late[self.next_late].span.start <= time:
            self.add(late + self.next_late)
            self.next_late += 1
        return 0

    cdef int add(self, const OpEvent* event) except -1 nogil:
        cdef int64_t at = self.by_label.get(event.span.row)
        cdef int64_t start = event.span.start, end = event.span.end
        cdef SweptOp* op
        cdef Run run
        if at == NONE:
            return 0
        op = self.op(at)
        self.add_to_step(at, event)
        if op.flies or op.is_done or op.is_spanned:
            run = Run(Interval(start, end, at), self.step, event.length, event.device_offset)
            self.runs.extend(&run, sizeof(Run))
            self.kept_until = max(self.kept_until, end)
        if self.active.last != NULL and self.gaps_from <= start < end:
            if self.active.last.end < start and self.active.last.end <= self.gaps_until:
                self.gaps.add(self.active.last.end)
                self.gaps.add(start - self.active.last.end)
        self.active.add_for(start, end, self.moments, -EVER)
        if op.computes and event.self_time == event.length:
            self.compute.add_for(start, end, self.moments, self.kept_until)
        self.events += 1
        self.busy += event.self_time
        self.start, self.end = min(self.start, start), max(self.end, end)
        self.has_offsets &= event.device_offset >= 0
        self.own_start = min(self.own_start, clamp(event.device_offset, 0))
        self.own_end = max(self.own_end, clamp(event.device_offset, 0) + event.length)
        return 0

    cdef inline int add_to_step(self, int64_t at, const OpEvent* event) except -1 nogil:
        cdef Step* steps = <Step*>self.steps.data
        cdef SweptOp* op = self.op(at)
        cdef int64_t step = latest_by(self.steps, sizeof(Step), event.span.start, self.step_hint)
        self.step_hint = step
        if step != NONE and event.span.start > steps[step].span.end:
            step = NONE
        if step != self.step:
            self.end_step()
            self.step = step
        if step == NONE:
            return 0
        self.work.sums[0] += event.self_time
        if op.is_infeed:
            self.work.sums[1] += event.self_time
        if steps[step].wants_ops:
            if not op.occurrences:
                self.touched.add(at)
            op.occurrences = min(op.occurrences + clamp(event.occurrences, 1), TIME_LIMIT)
            op.total = min(op.total + event.length, TIME_LIMIT)
            op.self_time = min(op.self_time + event.self_time, TIME_LIMIT)
        return 0

    cdef int end_step(self) except -1 nogil:
        cdef SweptOp* op
        cdef int64_t at
        cdef int64_t values[4]
        cdef int64_t usual[4]
        if self.step != NONE:
            self.work.key[0] = (<Step*>self.steps.data)[self.step].span.row
            self.step_work.add(&self.work)
        self.work.sums[0] = self.work.sums[1] = 0
        for at in range(self.touched.count()):
            op = self.op((<int64_t*>self.touched.data)[at])
            values[0], values[1], values[2], values[3] = op.id, op.self_time, op.total, op.occurrences
            usual[0], usual[1], usual[2], usual[3] = 0, 0, op.self_time, 1
            self.step_ops.add(self.work.key[0], 0, values, usual)
            op.occurrences = op.total = op.self_time = 0
        self.touched.size = 0
        return 0

    def take_step_ops(self):
        batches, self.step_ops = self.step_ops, Batches(4, 2)
        return batches

    def finish(self):
        """The columns of `clock` and of the gaps, and the row of `op_spans` if there is one."""
        cdef Overlap flying = Overlap(self.compute)
        cdef Overlap inputs = Overlap(self.active), barriers = Overlap(self.active)
        cdef size_t at
        with nogil:
            self.catch_up(EVER)
            self.end_step()
            self.place_spans()
            self.end_flights()
            self.add_flights(flying)
            for at in range(self.inputs.size // sizeof(Interval)):
                inputs.add(<Interval*>self.inputs.data + at)
            for at in range(self.barriers.size // sizeof(Interval)):
                barriers.add(<Interval*>self.barriers.data + at)
            self.read_the_clock(flying, inputs, barriers)
        own_span = self.own_end - self.own_start if self.has_offsets else None
        spans = [(self.start, self.end, self.busy, own_span)] if self.events else []
        return self.clock.columns(7 * 8), self.gaps.columns(2 * 8), spans

    cdef int place_spans(self) except -1 nogil:
        """Each belongs to the step in which its op last started, before it ended."""
        cdef Run* runs = <Run*>self.runs.data
        cdef Run* span
        cdef size_t at, passed = 0, count = self.runs.size // sizeof(Run)
        for at in range(self.spans.size // sizeof(Run)):
            span = <Run*>self.spans.data + at
            span.span.start, span.span.end = span.span.end, span.span.start
            while passed < count and runs[passed].span.start <= span.span.end:
                self.op(runs[passed].span.row).run = passed
                passed += 1
            if self.op(span.span.row).run != NONE:
                span.step = runs[self.op(span.span.row).run].step
        for at in range(passed):
            self.op(runs[at].span.row).run = NONE
        return 0

    cdef int end_flights(self) except -1 nogil:
        """Each at the next run of its done. `spans` then holds all flights."""
        cdef Run* runs = <Run*>self.runs.data
        cdef Run* done
        cdef Run flight
        cdef SweptOp* op
        cdef int64_t at, met = self.runs.size // sizeof(Run)
        cdef size_t spanned = self.spans.size
        for at in range(met - 1, -1, -1):
            while met and runs[met - 1].span.start >= runs[at].span.start:
                met -= 1
                self.op(runs[met].span.row).run = met
            flight, op = runs[at], self.op(runs[at].span.row)
            if op.is_spanned or not op.flies or (op.done != NONE and self.op(op.done).run == NONE):
                continue
            if op.done != NONE:
                done = runs + self.op(op.done).run
                flight.span.end, flight.length = done.span.end, done.span.end - flight.span.start
                if done.device_offset >= 0 and flight.device_offset >= 0:
                    flight.length = clamp(done.device_offset - flight.device_offset, -TIME_LIMIT) + done.length
            self.spans.extend(&flight, sizeof(Run))
        runs, met = <Run*>(self.spans.data + spanned), (self.spans.size - spanned) // sizeof(Run)
        for at in range(met // 2):
            runs[at], runs[met - 1 - at] = runs[met - 1 - at], runs[at]
        sort_intervals(self.spans, sizeof(Run))
        return 0

    cdef int add_flights(self, Overlap flying) except -1 nogil:
        cdef Run* flight
        cdef SweptOp* op
        cdef Sums one
        cdef size_t at
        cdef int64_t hidden
        memset(&one, 0, sizeof(Sums))
        for at in range(self.spans.size // sizeof(Run)):
            flight = <Run*>self.spans.data + at
            op, hidden = self.op(flight.span.row), flying.add(&flight.span)
            if flight.step == NONE or op.is_spanned:  # its steps may come in any order
                one.key[1], one.key[2] = op.id, flight.step != NONE
                one.key[0] = (<Step*>self.steps.data)[flight.step].span.row if one.key[2] else 0
                one.sums[0], one.sums[1], one.sums[2] = 1, flight.length, hidden
                self.flights.add(&one)
                continue
            if flight.step != self.step:
                self.end_flights_of_step()
                self.step = flight.step
            if not op.occurrences:
                self.touched.add(flight.span.row)
            op.occurrences += 1
            op.total = clamp(op.total + flight.length, -TIME_LIMIT)
            op.hidden = clamp(op.hidden + hidden, 0)
        return self.end_flights_of_step()

    cdef int end_flights_of_step(self) except -1 nogil:
        cdef SweptOp* op
        cdef int64_t at
        cdef int64_t values[4]
        cdef int64_t[4] usual = [0, 0, 0, 1]
        for at in range(self.touched.count()):
            op = self.op((<int64_t*>self.touched.data)[at])
            values[0], values[1], values[2] = op.id, op.total, min(op.hidden, op.total)
            values[3] = op.occurrences
            self.step_flights.add((<Step*>self.steps.data)[self.step].span.row, 0, values, usual)
            op.occurrences = op.total = op.hidden = 0
        self.touched.size = 0
        return 0

    cdef int read_the_clock(self, Overlap flying, Overlap inputs, Overlap barriers) except -1 nogil:
        cdef int64_t* moments = <int64_t*>self.moments.data
        cdef int64_t at, time, count = self.steps.size // sizeof(Step)
        for at in range(count):
            moments[2 * at] = (<Step*>self.steps.data)[at].span.start
            moments[2 * at + 1] = (<Step*>self.steps.data)[at].span.end
        qsort(moments, 2 * count, 8, ascending)
        for at in range(2 * count):
            time = moments[at]
            if at == 0 or time != moments[at - 1]:
                self.clock.add(time)
                self.clock.add(self.active.before(time))
                self.clock.add(self.compute.before(time))
                self.clock.add(flying.whole.before(time))
                self.clock.add(flying.covered_before(time))
                self.clock.add(inputs.bare_before(time))
                self.clock.add(barriers.bare_before(time))
        return 0
