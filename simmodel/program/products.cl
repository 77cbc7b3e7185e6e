// The dense matrix product of a real `compute` step, for devices with no vendor's library.
// A work-item takes SPAN neighbouring columns: one on a GPU, and a vector's worth on a processor.
// check: SPAN=1
// check: SPAN=16

// out = left · right, where left is rows × inner, and right is inner × columns.
KERNEL product(GLOBAL const float *left, GLOBAL const float *right, GLOBAL float *out, i64 rows,
               i64 inner, i64 columns) {
    i64 spans = (columns + SPAN - 1) / SPAN, row = ITEM / spans, column = ITEM % spans * SPAN;
    if (row >= rows) return;
    int count = columns - column < SPAN ? columns - column : SPAN;
    float total[SPAN];
    for (int n = 0; n < SPAN; n++) total[n] = 0;
    for (i64 d = 0; d < inner; d++) {
        float cell = left[row * inner + d];
        GLOBAL const float *other = right + d * columns + column;
        // A loop of constant length becomes vector instructions.
        if (count == SPAN) { for (int n = 0; n < SPAN; n++) total[n] += cell * other[n]; }
        else { for (int n = 0; n < count; n++) total[n] += cell * other[n]; }
    }
    for (int n = 0; n < count; n++) out[row * columns + column + n] = total[n];
}
