"""Prints a peer's median seconds and its result count, for scripts/benchmark/meshes.lua."""
import statistics
import sys
import time

import numpy


def prepare_open3d(vertices_path, faces_path):
    """Voxelises a mesh at size 1, on the grid through the origin."""
    import open3d

    vertices = numpy.load(vertices_path)
    mesh = open3d.geometry.TriangleMesh(open3d.utility.Vector3dVector(vertices),
                                        open3d.utility.Vector3iVector(numpy.load(faces_path) - 1))
    bounds = numpy.floor(vertices.min(axis=0)), numpy.floor(vertices.max(axis=0)) + 1
    voxelize = open3d.geometry.VoxelGrid.create_from_triangle_mesh_within_bounds
    return lambda: voxelize(mesh, 1.0, *bounds), lambda grid: len(grid.get_voxels())


def prepare_skimage(radius):
    """Runs dense marching cubes over the signed distances to a sphere."""
    from skimage.measure import marching_cubes

    extent = int(float(radius)) + 2
    squares = numpy.arange(-extent, extent + 1, dtype=numpy.float32) ** 2
    volume = squares[:, None, None] + squares[:, None] + squares
    numpy.sqrt(volume, out=volume)
    volume -= float(radius)
    return lambda: marching_cubes(volume, 0), lambda mesh: len(mesh[1])


run_peer, count_results = {"open3d": prepare_open3d, "skimage": prepare_skimage}[sys.argv[1]](*sys.argv[2:])
times = []
while len(times) < 3 and sum(times) < 2:
    result = None
    start = time.perf_counter()
    result = run_peer()
    times.append(time.perf_counter() - start)
print(statistics.median(times), count_results(result))
