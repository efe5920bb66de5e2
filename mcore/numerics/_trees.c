// Reduction trees on float32, for reduction_trees.py, which does the same in numpy without this.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

enum { SUM, MAX, MIN, PIECE = 1024 };

// One level of the trees. It returns whether an operand is NaN.
#define LEVEL(name, combined)                                                        \
    static int name(const float* restrict from, float* restrict to, Py_ssize_t n) {  \
        int unordered = 0;                                                           \
        for (Py_ssize_t i = 0; i < n; ++i) {                                         \
            const float a = from[2 * i], b = from[2 * i + 1];                        \
            to[i] = combined;                                                        \
            unordered |= -__builtin_isunordered(a, b);                               \
        }                                                                            \
        return unordered;                                                            \
    }
LEVEL(sums, a + b)
LEVEL(maxima, a > b ? a : b)
LEVEL(minima, a < b ? a : b)

// It declines if the answer would rest on which of two NaNs, or of two zeros, numpy takes.
static int reduce(long kind, const float* values, Py_ssize_t size, Py_ssize_t group, float* results) {
    __typeof__(&sums) level = kind == SUM ? sums : kind == MAX ? maxima : minima;
    float scratch[2][PIECE / 2];
    int ambiguous = 0;
    for (Py_ssize_t at = 0; at < size; at += PIECE) {
        const float* from = values + at;
        Py_ssize_t n = size - at < PIECE ? size - at : PIECE;
        for (Py_ssize_t left = group, side = 0; left > 1; left /= 2, side ^= 1) {
            float* to = left == 2 ? results + at / group : scratch[side];
            ambiguous |= level(from, to, n /= 2);
            from = to;
        }
    }
    for (Py_ssize_t i = 0; kind != SUM && i < size / group; ++i) ambiguous |= results[i] == 0;
    return !ambiguous;
}

static PyObject* reduce_groups(PyObject* module, PyObject* args) {
    long kind;
    Py_ssize_t group;
    Py_buffer values, results;
    if (!PyArg_ParseTuple(args, "ly*nw*", &kind, &values, &group, &results)) return NULL;
    const int suits = 2 <= group && group <= PIECE && !(group & (group - 1)) &&
                      values.len == results.len * group && !((uintptr_t)values.buf % sizeof(float));
    const int done = suits && reduce(kind, values.buf, values.len / sizeof(float), group, results.buf);
    PyBuffer_Release(&values);
    PyBuffer_Release(&results);
    return PyBool_FromLong(done);
}

static PyMethodDef methods[] = {{"reduce_groups", reduce_groups, METH_VARARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_trees", NULL, 0, methods};

PyMODINIT_FUNC PyInit__trees(void) { return PyModuleDef_Init(&definition); }
