#!/bin/sh
# Add agecam to this user's applications menu. Run it again after moving the app.
set -eu
app_directory=$(cd "$(dirname "$0")" && pwd)
menu_directory="${XDG_DATA_HOME:-$HOME/.local/share}/applications"
program=$(printf '%s' "$app_directory/agecam" | sed 's/\\/\\\\\\\\/g; s/["`$]/\\\\&/g; s/%/%%/g')
mkdir -p "$menu_directory"
cat > "$menu_directory/agecam.desktop" <<ENTRY
[Desktop Entry]
Type=Application
Name=agecam
Comment=Apparent gender and age for every face, live
Exec="$program" %f
Icon=$app_directory/agecam.svg
Categories=AudioVideo;Video;
ENTRY
echo "Added $menu_directory/agecam.desktop. Delete that file to remove the entry."
