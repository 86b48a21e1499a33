; Inno Setup. build.py defines Version and AppDirectory.
[Setup]
AppName=agecam
AppVersion={#Version}
; The value of {autopf} in a per-user installation. Wine cannot expand {autopf}.
DefaultDirName={localappdata}\Programs\agecam
DisableProgramGroupPage=yes
PrivilegesRequired=lowest
ArchitecturesInstallIn64BitMode=x64compatible
UninstallDisplayIcon={app}\agecam.exe

[Files]
Source: "{#AppDirectory}\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\agecam"; Filename: "{app}\agecam.exe"

[Registry]
; "Start at login" creates these values. Setup writes nothing, and the uninstaller deletes them.
Root: HKCU; Subkey: "Software\Microsoft\Windows\CurrentVersion\Run"; ValueType: none; ValueName: "agecam"; Flags: dontcreatekey uninsdeletevalue
Root: HKCU; Subkey: "Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"; ValueType: none; ValueName: "agecam"; Flags: dontcreatekey uninsdeletevalue

[Run]
Filename: "{app}\agecam.exe"; Description: "Start agecam"; Flags: nowait postinstall skipifsilent
