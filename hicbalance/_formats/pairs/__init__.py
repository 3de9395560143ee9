"""Reading pairs files, and tables of pixels that are written like them. Start at `source`.

`preview` reads the header and the first rows. From those, `detection` picks an entry of `formats`,
and `row_layout` fixes what every row must look like. `scan` then runs `parser` over all the text
that `pieces` delivers, and `joined` checks any later part of files that were joined. Rows that have
a count take a further step, in `scored`.
"""
