#!/bin/sh
# Submit a job to Pentabus with nothing but a POSIX shell and redis-cli.
set -u

usage='usage: submit.sh [--wait] FILE | [--goal] "a goal" | -

Prints the id of the job or, with --wait, its result. "-" reads a job from standard input.
Redis is PENTABUS_REDIS_URL, else the embedded server of this folder, else 127.0.0.1 on
PENTABUS_REDIS_PORT (6379). The namespace is PENTABUS_NAMESPACE (default).
Exit codes: 0 done, 1 failed, cancelled or no Redis, 2 bad input, 3 escalated.'
newline='
'

say() { printf 'submit.sh: %s\n' "$1" >&2; }
fail() { say "$2"; exit "$1"; }

unescape() { # the %XX of a URL
    rest=$1
    while [ -n "$rest" ]; do
        case $rest in
        %[0-9A-Fa-f][0-9A-Fa-f]*)
            after=${rest#???} && code=${rest%"$after"} && rest=$after
            printf %b "\\0$(printf %o "0x${code#%}")" ;;
        *)
            after=${rest#?} && printf %s "${rest%"$after"}" && rest=$after ;;
        esac
    done
}

# `redis-cli -u` knows no unix://, misreads redis://:password@host and shows the password in `ps`.
find_redis() {
    url=${PENTABUS_REDIS_URL:-}
    if [ -z "$url" ] && [ -r .pentabus/redis.url ]; then IFS= read -r url <.pentabus/redis.url; fi
    url=${url:-redis://127.0.0.1:${PENTABUS_REDIS_PORT:-6379}}
    address=${url#*://} query='' user='' password='' db='' socket='' tls='' ca='' cert='' key=''
    case $address in *\?*) query=${address#*\?}\& address=${address%%\?*} ;; esac
    case ${address%%/*} in *@*)
        login=${address%%/*} && login=${login%@*} && address=${address#"$login"@}
        user=$(unescape "${login%%:*}")
        case $login in *:*) password=$(unescape "${login#*:}") ;; esac ;;
    esac
    case $url in
    unix://*) socket=$(unescape "$address") ;;
    redis://* | rediss://*)
        case $url in rediss:*) tls=yes ;; esac
        case $address in */*) db=${address#*/} address=${address%%/*} ;; esac
        case ${address##*\]} in *:*) ;; *) address=$address:6379 ;; esac
        port=${address##*:} host=${address%:*} && host=${host#\[} && host=${host%\]} ;;
    *) fail 2 'PENTABUS_REDIS_URL must begin with redis://, rediss:// or unix://' ;;
    esac
    while [ -n "$query" ]; do
        pair=${query%%&*} query=${query#*&} && value=$(unescape "${pair#*=}")
        case ${pair%%=*} in
        db) db=$value ;;
        username) user=$value ;;
        password) password=$value ;;
        ssl_ca_certs) ca=$value ;;
        ssl_certfile) cert=$value ;;
        ssl_keyfile) key=$value ;;
        esac
    done
    if [ -n "$password" ]; then export REDISCLI_AUTH="$password"; fi
}

redis() {
    if [ -n "$socket" ]; then
        set -- -s "$socket" "$@"
    else
        set -- -h "${host:-localhost}" -p "$port" -c ${tls:+--tls --sni "$host"} \
            ${ca:+--cacert "$ca"} ${cert:+--cert "$cert"} ${key:+--key "$key"} "$@"
    fi
    redis-cli -e --raw ${db:+-n "$db"} ${user:+--user "$user"} "$@"
}

# Run a command that only reads, and set $reply. A restart of Redis is waited out.
ask() {
    tries=0
    until reply=$(redis "$@" 2>/dev/null </dev/null); do
        tries=$((tries + 1))
        [ $tries -lt 60 ] || fail 1 "lost Redis at $address; job ${id:-$entry} was submitted"
        sleep 1
    done
}

# Set $id and $refusal from the Coordinator's answer, if it comes within two seconds.
read_receipt() {
    ask XREAD BLOCK 2000 STREAMS "${prefix}receipt:$entry" 0
    [ -n "$reply" ] || return 1
    fields=${reply#*"${newline}job$newline"} && id=${fields%%"$newline"*}
    case $fields in *"$newline"*) refusal=${fields#*"${newline}error$newline"} ;; esac
}

# The id that an entry still in the inbox will get, or nothing where only a YAML parser could tell.
foresee='
local entry = redis.call("XRANGE", KEYS[1], ARGV[1], ARGV[1])[1]
if not entry then return false end
if entry[2][3] == "goal" then return ARGV[1] end
local text = entry[2][4]:gsub("^\239\187\191", "")
local id
if text:find("^%s*{%s*\"") then
  local parsed, job = pcall(cjson.decode, text)
  id = parsed and job.id
  if type(id) == "number" then
    if id % 1 ~= 0 or id >= 2^53 then return false end
    id = string.format("%.0f", id)
  end
else
  text = ("\n" .. text .. "\n"):gsub("\r", "\n"):gsub("\n *#[^\n]*", ""):gsub("\n%-%-%- *\n", "\n")
  local indent, first = text:match("\n( *)(%S)")
  if not first or first == "[" or first == "-" then return ARGV[1] end
  if not first:find("[%a\"\39]") or text:find("%z") then return false end
  local value = text:match("\n" .. indent .. "[\"\39]?id[\"\39]? *:([^\n]*)")
  if value then
    id = value:gsub("%s#.*", ""):match("^%s*(.-)%s*$")
    if id == "" or id == "null" or id:find("^[&*!|>]") then return false end
    id = id:match("^\"(.*)\"$") or id:match("^\39(.*)\39$") or id
  end
end
return type(id) == "string" and #id <= 200 and id:match("^[%w_\128-\255][%w_.@=+\128-\255-]*$") or ARGV[1]
'

why_refused='
local text = redis.call("GET", KEYS[1])
local result = text and text:find("\"refused\":true", 1, true) and cjson.decode(text)
return result and result.refused and result.error or false
'

wait='' field='' what='' count=0
for argument; do
    case $argument in
    --wait) wait=yes ;;
    --goal) field=goal ;;
    -h | --help) printf '%s\n' "$usage" && exit 0 ;;
    -*[[:space:]]* | - | [!-]* | '') what=$argument count=$((count + 1)) ;;
    *) fail 2 "unknown option $argument$newline$usage" ;;
    esac
done
[ $count -eq 1 ] || fail 2 "give one file, or one goal in quotes$newline$usage"
case $what in *[![:space:]]*) ;; *) fail 2 'the goal is empty' ;; esac

if [ -n "$field" ]; then
    :
elif [ "$what" = - ]; then
    field=job
elif [ -e "$what" ]; then
    [ ! -d "$what" ] || fail 2 "$what is a folder; name the job file in it"
    [ -r "$what" ] || fail 2 "$what cannot be read"
    field=job && exec <"$what"
else
    case $what in
    ./* | ../* | /*) ;;
    *[[:space:]]*) field=goal ;;
    */* | *.[Jj][Ss][Oo][Nn] | *.[Yy][Aa][Mm][Ll] | *.[Yy][Mm][Ll] | *.[a-z][a-z][a-z] | *.[a-z][a-z][a-z][a-z]) ;;
    *) field=goal ;;
    esac
    [ -n "$field" ] || fail 2 "$what: no such file (if it is a goal, put --goal before it)"
fi

command -v redis-cli >/dev/null || fail 2 'redis-cli is not installed (Debian: apt install redis-tools)'
namespace=${PENTABUS_NAMESPACE:-default}
case $namespace in *[[:space:]:{}]*) fail 2 'PENTABUS_NAMESPACE takes letters, digits and _ . -' ;; esac
prefix="pentabus:{$namespace}:"
find_redis

add() { redis -x XADD "${prefix}inbox" '*' receipt 1 "$field" 2>&1; }
if [ "$field" = goal ]; then sent=$(printf %s "$what" | add); else sent=$(add); fi
entry=${sent##*"$newline"}
case $entry in '' | *[!0-9-]*)
    fail 1 "cannot submit to Redis at $address: $sent${newline}Is the fleet up? Start it with \`pentabus up\` or \`docker compose up\`, or set PENTABUS_REDIS_URL." ;;
esac

id='' refusal='' told=''
until read_receipt; do
    [ -n "$told" ] || say "no Coordinator has answered in namespace $namespace; the job waits in the inbox"
    if [ -z "$told$wait" ]; then
        ask EVAL "$foresee" 1 "${prefix}inbox" "$entry"
        id=$reply && [ -n "$id" ] && break
    fi
    told=yes
done

# A broken job under an id that is taken has no result: the one under that id is another job's.
[ -z "$refusal" ] || fail 2 "$refusal"

if [ -z "$wait" ]; then
    printf '%s\n' "$id"
    ask EVAL "$why_refused" 1 "${prefix}job:$id:result"
    [ -z "$reply" ] || fail 2 "$reply"
    exit 0
fi

# Note the last ending before looking for the result, so that none slips in between.
while :; do
    ask XREVRANGE "${prefix}endings" + - COUNT 1
    last=${reply%%"$newline"*}
    ask GET "${prefix}job:$id:result"
    [ -z "$reply" ] || break
    ask EXISTS "${prefix}job:$id" "${prefix}job:$id:result"
    [ "$reply" != 0 ] || fail 1 "job $id is no longer in Redis; try \`pentabus status $id\`"
    ask XREAD COUNT 1 BLOCK 5000 STREAMS "${prefix}endings" "${last:-0}"
done
printf '%s\n' "$reply"
case $reply in
"{\"id\":\"$id\",\"status\":\"done\""*) exit 0 ;;
"{\"id\":\"$id\",\"status\":\"escalated\""*) exit 3 ;;
*'"refused":true'*) exit 2 ;;
*) exit 1 ;;
esac
