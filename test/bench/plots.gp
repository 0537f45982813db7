# SPDX-License-Identifier: BSD-3-Clause
#
# Draws bandwidth.svg and host-cost.svg from data.tsv, in the current folder,
# if it has their series. Bars show the range of the rounds.

set datafile separator tab
set terminal svg size 960,560 font "sans,13" background "white" noenhanced
set key outside right top Left reverse
set grid
set logscale x 2
set format x "%.0b %BB"
set xlabel "Message size"
set bars 0.5

series(prefix) = system("cut -f 1 data.tsv | uniq | sed -n 's/^".prefix."\\.//p' | xargs")
points(prefix, name) = "< awk '$1 == \"".prefix.".".name."\"' data.tsv"
has(name, part) = strstrt(name, part) > 0

# A limit has the colour of the mode that it bounds.
colour(name) = has(name, "open") ? "#0072b2" : has(name, "aes256gcm") ? "#d55e00" : \
    has(name, "aegis128l") ? "#009e73" : name eq "ud_ccbuf" ? "#cc79a7" : \
    name eq "tcp" ? "#e69f00" : name eq "rc_mlx5" ? "#000000" : \
    name eq "rc_verbs" ? "#777777" : "#56b4e9"
dashes(name) = has(name, ".read") ? 3 : has(name, "limit") ? 2 : 1
curves = "for [name in names] points(prefix, name) using 2:3 with lines \
    linecolor rgb colour(name) dashtype dashes(name) \
    linewidth (has(name, 'ccbuf') ? 2.5 : 1.2) title name, \
    for [name in names] points(prefix, name) using 2:3:4:5 with yerrorbars \
    linecolor rgb colour(name) pointtype 0 notitle"

prefix = "sweep"
names = series(prefix)
if (words(names) > 0) {
    set output "bandwidth.svg"
    set title "Tag bandwidth, malloc to malloc, on ".nic
    set ylabel "GB/s"
    set yrange [0:*]
    set xtics 1024, 4
    eval "plot ".curves
}

prefix = "cost"
names = series(prefix)
if (words(names) > 0) {
    set output "host-cost.svg"
    set title "Host time to send and receive an active message, on ".nic
    set ylabel "ns"
    set yrange [*:*]
    set logscale y
    set xtics 8, 4
    eval "plot ".curves
}
