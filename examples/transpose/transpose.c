// Any CPU. Walks TILE x TILE tiles, or with TILE 0 the whole matrix row by row.
void transpose(const float *a, float *b, int rows, int columns) {
    const long height = TILE ? TILE : rows, width = TILE ? TILE : columns;
    for (long top = 0; top < rows; top += height)
        for (long left = 0; left < columns; left += width)
            for (long i = top; i < top + height && i < rows; i++)
                for (long j = left; j < left + width && j < columns; j++) b[j * rows + i] = a[i * columns + j];
}
