/*
 * Disk space that is held back in reserve/. Deleting is how room is made on a full disk, but a
 * deletion must first be recorded, and a server must be able to start.
 */
#pragma once

/* Takes back what was given up, if the disk has plenty of room. */
void reserve_replenish(void);
/* If the disk is full, gives up a piece. Write at once, since guests may take it too. */
void reserve_draw(void);
