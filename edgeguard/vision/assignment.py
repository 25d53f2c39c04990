"""The Hungarian algorithm. Importing SciPy's would take 48 MB, and as much time as analyzing fifty frames."""

import numpy as np
from numpy.typing import NDArray


def solve_assignment(costs: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Return the min(rows, columns) disjoint (row, column) pairs with the lowest sum of `costs`, which are finite."""
    row_count, column_count = costs.shape
    if row_count > column_count:
        return [(row, column) for column, row in solve_assignment(costs.T)]
    row_potentials, column_potentials = np.zeros(row_count), np.zeros(column_count)
    assigned_rows = np.full(column_count, -1)
    for new_row in range(row_count):
        # Dijkstra's algorithm finds the shortest augmenting path from `new_row` to an unassigned column.
        distances, predecessors = np.full(column_count, np.inf), np.full(column_count, -1)
        is_visited = np.zeros(column_count, bool)
        row, column, path_cost = new_row, -1, 0.0
        while row >= 0:
            candidate_distances = path_cost + costs[row] - row_potentials[row] - column_potentials
            is_shorter = ~is_visited & (candidate_distances < distances)
            distances[is_shorter], predecessors[is_shorter] = candidate_distances[is_shorter], column
            column = int(np.where(is_visited, np.inf, distances).argmin())
            is_visited[column], path_cost, row = True, distances[column], assigned_rows[column]
        is_visited[column] = False
        row_potentials[new_row] += path_cost
        row_potentials[assigned_rows[is_visited]] += path_cost - distances[is_visited]
        column_potentials[is_visited] -= path_cost - distances[is_visited]
        while column >= 0:
            previous_column = predecessors[column]
            assigned_rows[column] = assigned_rows[previous_column] if previous_column >= 0 else new_row
            column = previous_column
    return [(row, column) for column, row in enumerate(assigned_rows.tolist()) if row >= 0]
