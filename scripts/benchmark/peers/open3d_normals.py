"""Prints the median seconds that Open3D takes for the normals of a .npy of points, with k = 16."""
import statistics
import sys
import timeit

import numpy
import open3d

points = numpy.load(sys.argv[1]).astype(numpy.float64)
cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
neighborhood = open3d.geometry.KDTreeSearchParamKNN(16)
print(statistics.median(timeit.repeat(lambda: cloud.estimate_normals(neighborhood), number=1, repeat=3)))
