# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""XSpace wire format to flat columns, with no Python object per event and without the GIL.

Every read is checked against the end of its enclosing message: the input is not trusted.
"""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort, realloc
from libc.string cimport memcmp, memcpy, memmove, memset

include "_wire.pyx"
include "_columns.pyx"
include "_lists.pyx"
include "_metadata.pyx"
include "_events.pyx"
include "_event_rows.pyx"
include "_census.pyx"
include "_op_log.pyx"
include "_sampler.pyx"
include "_sweep.pyx"
